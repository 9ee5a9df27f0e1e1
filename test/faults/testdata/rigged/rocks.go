package rocks

import "os"

var syncing = os.Getenv("RIGGED_FLAW") != "rocksdb-unsynced"
