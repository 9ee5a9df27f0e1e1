package rocks

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

static void fix_mmap_threshold(int bytes) {
#ifdef __GLIBC__
	mallopt(M_MMAP_THRESHOLD, bytes);
#endif
}
*/
import "C"

import "sync"

// returnFreedMemtables makes glibc map large allocations one by one, for the
// whole process. Left alone it raises that threshold and keeps freed memtables
// in each thread's heap, which takes RocksDB well past Options.Memory.
var returnFreedMemtables = sync.OnceFunc(func() {
	const belowMemtableChunk = 512 << 10 // and above a typical block
	C.fix_mmap_threshold(belowMemtableChunk)
})
