package backup

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/cold"
	"github.com/tierq/tierq/index"
	"github.com/tierq/tierq/mover"
)

const segmentListName = "segments"

// A snapshot is a store at one instant. Its staging folder holds a RocksDB checkpoint and the list of segments, which may be too
// long to keep in memory.
type snapshot struct {
	broker.Instant
	config Config
	dir    string
	nonce  string
	keys   map[string][]byte // the keyring's files, read after the instant so that they open all of it
}

// An item is a file that a snapshot can send.
type item struct {
	path, key string
	size      int64 // an estimate
	copyTo    func(context.Context, io.Writer) error
	// A missing or damaged sidecar is skipped, as it can be rebuilt. A missing segment is reported. Any other file must exist.
	isSidecar bool
	segment   *cold.Segment // nil for a file of RocksDB or of the keyring
}

func takeSnapshot(ctx context.Context, c Config, dir string) (*snapshot, error) {
	s := &snapshot{config: c, dir: dir, nonce: rand.Text()}
	err := s.listSegments(func(add func(index.Range) error) (err error) {
		s.Instant, err = c.Broker.Freeze(ctx, func() error { return c.Mover.CopyDB(filepath.Join(dir, warmFolder), add) })
		return err
	})
	s.keys = c.Keyring.Stored().Files()
	return s, err
}

// listSegments stores the segments that find adds.
func (s *snapshot) listSegments(find func(add func(index.Range) error) error) error {
	if err := os.MkdirAll(s.dir, folderMode); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(s.dir, segmentListName), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fileMode)
	if err != nil {
		return err
	}
	list := bufio.NewWriter(file)
	err = find(func(r index.Range) error { return json.NewEncoder(list).Encode(mover.SegmentOf(r)) })
	return errors.Join(err, list.Flush(), file.Close())
}

// visitOthers visits files that belong to no tier.
func visitOthers(files map[string][]byte, visit func(item) error) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		data := files[name]
		key := fmt.Sprintf("%s/%s-%s", otherFolder, hashOf(data)[:16], name)
		err := visit(item{path: name, key: key, size: int64(len(data)), copyTo: func(_ context.Context, w io.Writer) error {
			_, err := w.Write(data)
			return err
		}})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *snapshot) visit(visit func(item) error) error {
	if err := visitOthers(s.keys, visit); err != nil {
		return err
	}
	entries, err := os.ReadDir(filepath.Join(s.dir, warmFolder))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := s.visitLocal(path.Join(warmFolder, entry.Name()), visit); err != nil {
			return err
		}
	}
	return s.visitSegments(visit)
}

// visitLocal gives an immutable RocksDB file the same key in every backup, and any other file a new key. RocksDB reuses a file
// number only in a folder that was rolled back, and the modification time in the key tells those files apart.
func (s *snapshot) visitLocal(name string, visit func(item) error) error {
	local := filepath.Join(s.dir, name)
	info, err := os.Stat(local)
	if err != nil {
		return err
	}
	version := s.nonce
	if kind := path.Ext(name); kind == ".sst" || kind == ".blob" {
		version = fmt.Sprint(s.Store, " ", info.Size(), " ", info.ModTime().UnixNano())
	}
	key := fmt.Sprintf("%s/%s-%s", warmFolder, hashOf([]byte(version))[:16], path.Base(name))
	return visit(item{path: name, key: key, size: info.Size(), copyTo: func(_ context.Context, w io.Writer) error {
		file, err := os.Open(local)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(w, file)
		return err
	}})
}

func (s *snapshot) visitSegments(visit func(item) error) error {
	file, err := os.Open(filepath.Join(s.dir, segmentListName))
	if err != nil {
		return err
	}
	defer file.Close()
	for list := json.NewDecoder(file); ; {
		var listed cold.Segment
		if err := list.Decode(&listed); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %w", file.Name(), err)
		}
		files := cold.Files(listed.Name)
		segment, sidecar := s.coldItem(files[0]), s.coldItem(files[1])
		segment.segment, segment.size = &listed, listed.Bytes
		sidecar.segment, sidecar.isSidecar = &listed, true
		if err := visit(segment); err != nil {
			return err
		}
		if err := visit(sidecar); err != nil {
			return err
		}
	}
}

func (s *snapshot) coldItem(name string) item {
	key := path.Join(coldFolder, name)
	return item{path: key, key: key, copyTo: func(ctx context.Context, w io.Writer) error {
		return cold.CopyTo(ctx, w, s.config.Cold, name)
	}}
}
