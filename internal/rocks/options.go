package rocks

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/linxGnu/grocksdb"

	"github.com/tierq/tierq/internal/seal"
)

// Options is what a caller may tune.
type Options struct {
	// Memory is all that RocksDB may use for memtables and its cache, which also
	// holds index and filter blocks. Zero means 64 MiB; less than 2 MiB means 2 MiB.
	Memory int64
	// OpenFiles bounds the tables and blob files that are kept open. Zero means 256.
	OpenFiles int
	Log       *slog.Logger // nil: silent
	// Keyring is handed to whoever uses the database, to seal and open its values. Nil opens only unencrypted ones.
	Keyring *seal.Keyring
}

const (
	defaultOpenFiles = 256
	defaultMemory    = 64 << 20
	minMemory        = 2 << 20
	// maxMemtable bounds the log, and so the restart time, however large Memory is.
	maxMemtable        = 64 << 20
	memtablesPerFamily = 3
	// tableFormat is the newest that RocksDB 7.8 reads, so a data folder moves between builds.
	tableFormat = 5
)

// Settings are in RocksDB's text form, which changes less between releases than grocksdb's setters.
var (
	sharedSettings = []string{
		"create_if_missing=true",
		"create_missing_column_families=true",
		// The default stops at a damaged log record and opens without the rest.
		"wal_recovery_mode=kTolerateCorruptedTailRecords",
		"track_and_verify_wals_in_manifest=true",
		"table_cache_numshardbits=2",
		"max_background_jobs=3",
		"bytes_per_sync=1M",     // keeps a flush from delaying the log's sync
		"allow_fallocate=false", // on a nearly full disk it would take the last bytes from Redis
		"max_manifest_file_size=16M",
		"max_log_file_size=1M",
		"keep_log_file_num=3",
		"stats_dump_period_sec=0",
		"level_compaction_dynamic_level_bytes=true",
		fmt.Sprint("max_write_buffer_number=", memtablesPerFamily),
	}
	familySettings = [][]string{
		Index: {
			"compression=kLZ4Compression",
			"target_file_size_base=8M",
			"max_bytes_for_level_base=32M",
		},
		Blocks: {
			"compression=kNoCompression",
			// Compaction moves only keys; a value stays in the blob file of its flush. See blobGC.
			"enable_blob_files=true",
			"min_blob_size=1K",
			"blob_garbage_collection_age_cutoff=1",
			// A table of 256 KiB points at about 300 MiB of blobs, so these sizes are not small.
			"target_file_size_base=256K",
			"max_bytes_for_level_base=2M",
			"max_compaction_bytes=1M",
		},
	}
)

// nativeOptions owns the C objects that must outlive the database.
type nativeOptions struct {
	cache    *grocksdb.Cache
	table    *grocksdb.BlockBasedTableOptions
	families []*grocksdb.Options
	scratch  string // the folder that cutTornWritesInScratch made, if any
}

// newNativeOptions gives up to half the memory to Blocks' memtables, a quarter to Index's, and the rest to the cache.
func newNativeOptions(o Options) (*nativeOptions, error) {
	memory := max(cmp.Or(o.Memory, defaultMemory), minMemory)
	memtable := min(memory/2/memtablesPerFamily, maxMemtable)
	memtables := []int64{Index: memtable / 2, Blocks: memtable}
	cacheBytes := memory - memtablesPerFamily*(memtables[Index]+memtables[Blocks])

	t := &nativeOptions{cache: grocksdb.NewLRUCache(uint64(cacheBytes))}
	t.table = newTableOptions(t.cache)
	base := grocksdb.NewDefaultOptions()
	defer base.Destroy()
	for f, settings := range familySettings {
		options, err := grocksdb.GetOptionsFromString(base, fmt.Sprintf("%s;%s;write_buffer_size=%d;max_total_wal_size=%d;max_open_files=%d",
			strings.Join(sharedSettings, ";"), strings.Join(settings, ";"), memtables[f], 4*memtable, cmp.Or(o.OpenFiles, defaultOpenFiles)))
		if err != nil {
			t.destroy()
			return nil, fmt.Errorf("configure RocksDB: %w", err)
		}
		options.SetBlockBasedTableFactory(t.table)
		t.families = append(t.families, options)
	}
	return t, nil
}

// newTableOptions keeps indexes and filters in the cache, in small pieces, so that memory does not grow with the data.
func newTableOptions(cache *grocksdb.Cache) *grocksdb.BlockBasedTableOptions {
	const filterBitsPerKey = 10
	table := grocksdb.NewDefaultBlockBasedTableOptions()
	table.SetFormatVersion(tableFormat)
	table.SetBlockCache(cache)
	table.SetCacheIndexAndFilterBlocks(true)
	table.SetIndexType(grocksdb.KTwoLevelIndexSearchIndexType)
	table.SetFilterPolicy(grocksdb.NewBloomFilterFull(filterBitsPerKey))
	table.SetPartitionFilters(true)
	return table
}

func (t *nativeOptions) destroy() {
	for _, options := range t.families {
		options.Destroy()
	}
	t.table.Destroy()
	t.cache.Destroy()
	_ = os.RemoveAll(t.scratch) // at worst, a temporary folder is left
}
