/*
 * Shared mappings of the cache's files. A touch of one raises SIGBUS if the disk has failed or the
 * file has been cut short, so a reader that is to survive must know where they lie.
 */
#ifndef CACHESTORE_HOST_BASE_MAPPING_H
#define CACHESTORE_HOST_BASE_MAPPING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Empty when zeroed. */
struct cs_mapping {
	void *start;
	size_t length;
};

/*
 * The last that this thread made, which may since have been unmapped. A file's header is checked
 * before its opener returns, and until then nothing else says where it lies.
 */
extern _Thread_local struct cs_mapping cs_mapping_latest __attribute__((tls_model("initial-exec")));

/* Maps the start of a file. Returns 0 or a negative errno. */
int cs_mapping_make(void **out, int fd, size_t length, int prot);

static inline bool cs_mapping_has(struct cs_mapping mapping, const void *address)
{
	return (uintptr_t)address - (uintptr_t)mapping.start < mapping.length;
}

#endif
