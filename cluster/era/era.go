// Package era keeps, in the bucket, the one fact that a cluster's nodes cannot keep themselves: that the cluster exists.
//
// An era is the life of one etcd. The first starts when the cluster is founded, and each recovery or upgrade declares the next.
//
// Invariant: each era has one founder, chosen by a create-only write. So nodes that have lost their disks never found an empty
// cluster in place of the old one, and nodes that cannot see each other never found two.
package era

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/message"
)

// Format is the newest format of an era's objects that this release reads.
const Format = 1

// Folder is the folder of the eras, below the cluster's own in the bucket.
const Folder = "eras"

// An Era with no Number means that there is no cluster.
type Era struct {
	Format  int    `json:"format"`
	Number  int    `json:"number"`
	Founder string `json:"founder,omitempty"` // a token that only the founder knew; empty until a node has claimed the era
	// Recovery is set if the era begins because the last one's etcd was lost. See package loss.
	Recovery string `json:"recovery,omitempty"`
	Upgrade  bool   `json:"upgrade,omitempty"` // an upgrade has declared it, and no node has claimed it
}

// name sorts an era's claim after its declaration, and both before the next era's.
func (e Era) name() string {
	if e.Founder == "" {
		return path.Join(Folder, fmt.Sprintf("%06d-declared.json", e.Number))
	}
	return path.Join(Folder, fmt.Sprintf("%06d-founded.json", e.Number))
}

// Latest returns the cluster's present era.
func Latest(ctx context.Context, objects cold.Objects) (latest Era, err error) {
	var last string
	for name, err := range objects.List(ctx, Folder) {
		if err != nil {
			return Era{}, err
		}
		if strings.HasSuffix(name, ".json") {
			last = max(last, name)
		}
	}
	if last == "" {
		return Era{}, nil
	}
	var text strings.Builder
	if err := cold.CopyTo(ctx, &text, objects, last); err != nil {
		return Era{}, err
	}
	if err = json.Unmarshal([]byte(text.String()), &latest); latest.Format > Format {
		err = message.ErrNewerFormat
	}
	if err != nil {
		return Era{}, fmt.Errorf("read %s from the bucket: %w", last, err)
	}
	return latest, nil
}

// Store declares an era or, if it has a Founder, claims it. If another has done so first it changes nothing, and Latest shows that.
func (e Era) Store(ctx context.Context, objects cold.Objects) error {
	e.Format = Format
	err := objects.Put(ctx, e.name(), func(w io.Writer) error { return json.NewEncoder(w).Encode(e) })
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
