// Package redisgroup replicates the private Redis servers of up to three nodes. A Group is the hot.Link to them, and each node's
// Keeper makes its own server lead or follow.
//
// The roster names the primary, and the members: the servers that are in sync. The stamp is a key in Redis that holds the roster's
// generation, and so shows which roster a server's data has reached.
//
// Invariant: every member whose stamp has reached the floor holds every confirmed write. So only such a member becomes the primary,
// and no reply to a write is believed, not even a refusal, until the whole roster has fsynced it. A server leaves the roster
// durably before writes stop waiting for it, and becomes a member only after every node's writes wait for it.
//
// Invariant: a server starts as a read-only replica of nothing, and copies only from the very run of Redis that the roster names.
// So a server that restarts empty can neither be written to nor overwrite the others. See docs/internals/formats/hot.md.
package redisgroup

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

// Size is how many servers a group has once there are enough nodes.
const Size = 3

// ErrRosterChanged means that the roster is no longer the one that was acted on.
var ErrRosterChanged = errors.New("the roster of the Redis group is changing")

// A Roster is the record of a group. It names each server by its node. Copies share their slices, which are never modified.
type Roster struct {
	Name    string   `cbor:"1,keyasint"`
	ID      string   `cbor:"2,keyasint"` // random, so that no other group's data passes for this one's
	Servers []string `cbor:"3,keyasint"` // all that belong to the group, in sync or not
	Members []string `cbor:"4,keyasint"` // those that hold every confirmed write
	Joining []string `cbor:"5,keyasint"` // those that writes wait for, but that may not yet be the primary
	Primary string   `cbor:"6,keyasint"`
	Run     string   `cbor:"7,keyasint"` // the run_id of the primary's Redis, which a restart changes
	Least   int      `cbor:"8,keyasint"` // how many copies a write needs

	Generation int64 `cbor:"9,keyasint"` // rises whenever the primary or the servers that writes wait for change
	// Floor is the last generation that every member has fsynced. Zero means that the group vouches for no data: it is new,
	// or the operator has accepted a loss. The server with the most recent data then becomes the only member.
	Floor int64 `cbor:"10,keyasint"`
	// Expected is the servers that were in sync before a loss was accepted. It is empty once there is a floor again.
	Expected []string `cbor:"11,keyasint,omitempty"`

	Revision int64 `cbor:"-"` // at which it was stored
}

// Nodes is what this package needs of the cluster.
type Nodes interface {
	// Rosters returns the rosters as this node last heard of them, which is never older than at an earlier call.
	// The channel is closed when they, or the live nodes, may have changed.
	Rosters() ([]Roster, <-chan struct{})
	// SwapRoster stores a changed roster, or returns ErrRosterChanged if the stored one no longer has its Revision.
	SwapRoster(ctx context.Context, changed Roster) error
	// IsLive reports whether a node runs, and is not stopping.
	IsLive(node string) bool
	// DialRedis connects to a node's Redis.
	DialRedis(ctx context.Context, node string) (net.Conn, error)
}

func findRoster(nodes Nodes, matches func(Roster) bool) (Roster, <-chan struct{}) {
	rosters, changed := nodes.Rosters()
	if i := slices.IndexFunc(rosters, matches); i >= 0 {
		return rosters[i], changed
	}
	return Roster{}, changed
}

// Reset returns a roster that vouches for no data, which accepts the loss of whatever its servers no longer have.
func (r Roster) Reset() Roster { return Roster{Name: r.Name, ID: r.ID, Servers: r.Servers} }

const stampPrefix = "tierq:stamp:"

func (r Roster) stampKey() string { return stampPrefix + r.ID }

// Awaited lists the servers that every write waits for.
func (r Roster) Awaited() []string { return slices.Concat(r.Members, r.Joining) }

func (r Roster) replicas() []string { return without(r.Awaited(), r.Primary) }

func without(servers []string, others ...string) []string {
	return slices.DeleteFunc(slices.Clone(servers), func(server string) bool { return slices.Contains(others, server) })
}

// refusal says why the roster can confirm no write, if it cannot.
func (r Roster) refusal() error {
	switch {
	case r.Floor == 0 && len(r.missing()) > 0:
		return fmt.Errorf(`it is being recovered, and chooses a primary once each of %s runs or has been removed with "tierq cluster remove"`,
			strings.Join(r.missing(), ", "))
	case r.Floor == 0:
		return errors.New("its servers have yet to choose a primary")
	case len(r.Awaited()) < r.Least:
		return fmt.Errorf("a write needs %d copies, and only the server of %s is in sync: start another node", r.Least, r.Primary)
	}
	return nil
}

// explain adds what the operator can do to the failure of a call on the primary.
func (r Roster) explain(err error) error {
	return fmt.Errorf("the primary on %s cannot be used (%w). Only the servers of %s are known to have every confirmed write. "+
		`If none of them takes over within seconds, start one of those nodes with its data, or accept a loss with "tierq cluster recover"`,
		r.Primary, err, strings.Join(r.Members, ", "))
}
