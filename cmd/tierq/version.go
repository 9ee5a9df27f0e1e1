package main

import (
	"context"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"

	"github.com/urfave/cli/v3"

	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/cluster/catalog"
	"github.com/tierq/tierq/cluster/directory"
	"github.com/tierq/tierq/cluster/mirror"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/hot"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/internal/rocks"
	"github.com/tierq/tierq/internal/seal"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/recovery/backup"
	"github.com/tierq/tierq/server"
	"github.com/tierq/tierq/warm"
)

// commit is set by scripts/package, with -ldflags "-X main.commit=...".
var commit string

// release describes this binary.
type release struct {
	Version  string         `json:"version"`
	Commit   string         `json:"commit"`
	Go       string         `json:"go"`
	Platform string         `json:"platform"`
	RocksDB  string         `json:"rocksdb"`
	Formats  map[string]int `json:"formats"`
}

func versionCommand() *cli.Command {
	return &cli.Command{
		Name:  "version",
		Usage: "show this program's version, what it was built with, and the stored formats that it reads",
		Flags: []cli.Flag{jsonFlag()},
		Action: func(_ context.Context, command *cli.Command) error {
			if err := checkArguments(command); err != nil {
				return err
			}
			r := thisRelease()
			formats := [][]string{{"FORMAT", "VERSION"}}
			for _, name := range slices.Sorted(maps.Keys(r.Formats)) {
				formats = append(formats, []string{name, strconv.Itoa(r.Formats[name])})
			}
			return show(command, r, [][]string{
				{"tierq", r.Version}, {"commit", orDash(r.Commit)}, {"Go", r.Go + " " + r.Platform}, {"RocksDB", r.RocksDB},
			}, formats)
		},
	}
}

func thisRelease() release {
	return release{
		Version: buildVersion(), Commit: buildCommit(),
		Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, RocksDB: rocks.Version(),
		Formats: map[string]int{
			"folder": server.FolderFormat, "block": message.BlockFormat, "hot": hot.Format, "warm": warm.Format,
			"cold": cold.LineFormat, "sidecar": cold.SidecarVersion, "ranges": index.RangesFormat, "state": index.Format,
			"access": auth.Format, "backup": backup.Format, "cluster": directory.Format, "mirror": mirror.Format, "keyring": seal.Format,
			"catalog": catalog.Format,
		},
	}
}

// buildCommit is empty if the build was made outside git.
func buildCommit() string {
	info, ok := debug.ReadBuildInfo()
	if commit != "" || !ok {
		return commit
	}
	var revision, changed string
	for _, s := range info.Settings {
		switch {
		case s.Key == "vcs.revision":
			revision = s.Value
		case s.Key == "vcs.modified" && s.Value == "true":
			changed = "-dirty"
		}
	}
	return revision + changed
}
