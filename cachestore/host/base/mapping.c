#include "cachestore/host/base/mapping.h"

#include <stdatomic.h>
#include <sys/mman.h>

_Thread_local struct cs_mapping cs_mapping_latest __attribute__((tls_model("initial-exec")));

void *cs_mapping_make(int fd, size_t length, int prot)
{
	void *start = mmap(NULL, length, prot, MAP_SHARED, fd, 0);

	if (start != MAP_FAILED)
		cs_mapping_latest = (struct cs_mapping){ start, length };
	/* A signal handler reads that, at the first touch. */
	atomic_signal_fence(memory_order_seq_cst);
	return start;
}
