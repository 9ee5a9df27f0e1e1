package rocks

// #cgo LDFLAGS: -lrocksdb
// const char *linked_version();
import "C"

// Version is that of the RocksDB in use, which only its C++ API tells.
func Version() string { return C.GoString(C.linked_version()) }
