/*
 * Shared mappings of the cache's files. Touching one raises SIGBUS if the disk has failed or the
 * file has been cut short. To survive that, the shim must be able to tell a fault in one of these
 * from a fault of the program's own.
 */
#ifndef CACHESTORE_HOST_BASE_MAPPING_H
#define CACHESTORE_HOST_BASE_MAPPING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A range of addresses. It is empty when zeroed. */
struct cs_mapping {
	void *start;
	size_t length;
};

/*
 * The last mapping that this thread made, which may since have been unmapped. A function that maps
 * a file checks its header before it returns, and until then this is the only record of the range.
 * The initial-exec model keeps the access from calling the loader, which may allocate.
 */
extern _Thread_local struct cs_mapping cs_mapping_latest __attribute__((tls_model("initial-exec")));

/*
 * Maps the first `length` bytes of a file, for the caller to unmap. Returns 0 or a negative errno.
 */
int cs_mapping_make(void **out, int fd, size_t length, int prot);

static inline bool cs_mapping_has(struct cs_mapping mapping, const void *address)
{
	/* For an address below the start, the difference wraps around to a very large number. */
	return (uintptr_t)address - (uintptr_t)mapping.start < mapping.length;
}

#endif
