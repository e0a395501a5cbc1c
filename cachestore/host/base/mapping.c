/* Maps the cache's files, and notes each new mapping for the shim's SIGBUS handler. */
#include "cachestore/host/base/mapping.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "cachestore/host/base/sys.h"

_Thread_local struct cs_mapping cs_mapping_latest __attribute__((tls_model("initial-exec")));

int cs_mapping_make(void **out, int fd, size_t length, int prot)
{
	const long start = SYS(mmap, NULL, length, prot, MAP_SHARED, fd, 0);

	if (start < 0)
		return (int)start;
	*out = (void *)start;
	cs_mapping_latest = (struct cs_mapping){ .start = *out, .length = length };
	/* The first touch of the mapping may run the SIGBUS handler, which must see that note. */
	atomic_signal_fence(memory_order_seq_cst);
	return 0;
}
