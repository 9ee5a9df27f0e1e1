package client_test

import "github.com/tierq/tierq/client"

// Programs written for the first release may compare these types, or use them as keys. This compiles only while they can.
var _ = [...]any{
	map[client.Filter]bool{}, map[client.BrowseOptions]bool{}, map[client.RedriveOptions]bool{}, map[client.Options]bool{},
	map[client.OverviewOptions]bool{}, map[client.ArchiveOptions]bool{}, map[client.Stats]bool{}, map[client.Job]bool{},
	map[client.Figures]bool{}, map[client.Origin]bool{}, map[client.Error]bool{},
}
