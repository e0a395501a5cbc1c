/*
 * Gets the bytes of files that are not cached from the agent. These calls wait for the source.
 *
 * Errors: -ESTALE if the source no longer has that version, -EACCES if a source directory refuses
 * the file, a shortage, or else -EIO. The user has been warned of what is not a refusal.
 */
#ifndef SHIM_DATASET_MISS_H
#define SHIM_DATASET_MISS_H

#include "shim/dataset/content.h"
#include "shim/fd/private_fd.h"

int miss_open(struct content *out, const struct version *version, int flags, bool need_fd);
void miss_warn_of_source_file(const struct version *version, int rc);

struct miss_range {
	uint64_t offset, length;
};

/*
 * Returns a descriptor, at any number, on a range that has the byte at `offset`. Only pread it. It
 * is all of the file where the source could not show that two ranges are of one version.
 */
int miss_open_range(const struct version *version, uint64_t offset, struct miss_range *range);
/* The same, on all of the file. */
int miss_open_whole(const struct version *version);

/* False once an open file has given bytes that might be of another version than a stored copy. */
bool miss_may_turn_to_cache(const struct version *version);

/* The latest range that an open file has read from. Guarded by the lock. */
struct miss_block {
	struct cs_private_fd descriptor;
	struct miss_range range;
	_Atomic uint64_t seen; /* for struct version to point to */
};

/* Reads all of a range that lies within the file. -EFAULT is the caller's fault. */
int miss_read(struct miss_block *block, const struct version *version, char *data, size_t length,
	      uint64_t offset);

#endif
