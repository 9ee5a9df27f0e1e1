// Package loss keeps, in the bucket, what each recovery of a cluster has lost. See docs/internals/formats/catalog.md.
//
// Invariant: a part of a report is stored before the loss that it describes takes effect, and is never replaced. So a recovery that
// is interrupted and repeated still reports all of it.
package loss

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/message"
)

// Format is the format that this release writes, and the newest that it reads.
const Format = 1

// Folder is the folder of the reports, below the cluster's own in the bucket.
const Folder = "recoveries"

// NewID names a recovery by its time, so that the last name is the last recovery.
func NewID() string { return time.Now().UTC().Format("20060102T150405.000Z") }

// A Report says what a recovery has lost, or a part of that.
type Report struct {
	Format   int    `json:"format"`
	Recovery string `json:"recovery,omitempty"`
	// CatalogAt is when the copy of the catalog was made that took the place of etcd's records. It is zero if etcd survived.
	CatalogAt time.Time `json:"catalog_at,omitzero"`
	Queues    []Queue   `json:"queues"`
}

// Queue is the loss of a queue, or of a topic with its subscriptions. Whatever was confirmed before its times is in effect.
type Queue struct {
	Tenant string `json:"tenant"`
	Name   string `json:"name"`
	Kind   string `json:"kind"` // queue, topic, or outbox for messages that were on their way to the queue of that name

	SendsFrom time.Time `json:"sends_from"` // messages that were confirmed from then on may be missing
	AcksFrom  time.Time `json:"acks_from"`  // messages that were acknowledged from then on may return
	Missing   int64     `json:"missing"`    // how many unfinished messages are known to be lost

	KeptHot bool `json:"kept_hot"`          // a Redis server still had a hot tail for each partition
	Dropped bool `json:"dropped,omitempty"` // the catalog does not have it, so it is gone as a whole
}

// Add merges a part into the report. A queue gets the earliest times of its partitions.
func (r *Report) Add(part Report) {
	compare := func(a, b Queue) int {
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Name, b.Name), cmp.Compare(a.kind(), b.kind()))
	}
	if !part.CatalogAt.IsZero() {
		r.CatalogAt = part.CatalogAt
	}
	r.Format = Format
	for _, q := range part.Queues {
		i, found := slices.BinarySearchFunc(r.Queues, q, compare)
		if !found {
			r.Queues = slices.Insert(r.Queues, i, q)
			continue
		}
		all := &r.Queues[i]
		all.SendsFrom, all.AcksFrom = earlier(all.SendsFrom, q.SendsFrom), earlier(all.AcksFrom, q.AcksFrom)
		all.Missing, all.KeptHot = all.Missing+q.Missing, all.KeptHot && q.KeptHot
	}
}

// kind keeps a dropped queue apart from another of its name.
func (q Queue) kind() string { return fmt.Sprint(q.Kind, q.Dropped) }

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// Save stores the report as the named part of its recovery, unless that part is there already.
func (r Report) Save(ctx context.Context, objects cold.Objects, part string) error {
	r.Format = Format
	err := objects.Put(ctx, path.Join(Folder, r.Recovery, part+".json"), func(w io.Writer) error { return json.NewEncoder(w).Encode(r) })
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("store the report of the recovery: %w", err)
	}
	return nil
}

// Last returns the report of the last recovery. It has no Recovery if there has been none.
func Last(ctx context.Context, objects cold.Objects) (r Report, _ error) {
	parts := map[string][]string{}
	for name, err := range objects.List(ctx, Folder) {
		if err != nil {
			return Report{}, err
		}
		if id := path.Base(path.Dir(name)); path.Ext(name) == ".json" {
			parts[id], r.Recovery = append(parts[id], name), max(r.Recovery, id)
		}
	}
	for _, name := range parts[r.Recovery] {
		var data bytes.Buffer
		var part Report
		err := cold.CopyTo(ctx, &data, objects, name)
		if err == nil {
			err = json.Unmarshal(data.Bytes(), &part)
		}
		if part.Format > Format {
			err = message.ErrNewerFormat
		}
		if err != nil {
			return Report{}, fmt.Errorf("read %s from the bucket: %w", name, err)
		}
		r.Add(part)
	}
	return r, nil
}
