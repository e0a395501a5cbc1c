/* Computes the XXH64 hash, with seed 0, of bytes that arrive a few at a time. */
#ifndef TOOLS_UTIL_DIGEST_H
#define TOOLS_UTIL_DIGEST_H

#define XXH_INLINE_ALL
#include <xxhash.h>

struct digest {
	XXH64_state_t state;
	uint64_t length; /* how many bytes have been added */
};

void digest_init(struct digest *digest);
void digest_add(struct digest *digest, const void *data, size_t length);
/* Returns the hash of the bytes so far. More may be added afterwards. */
uint64_t digest_value(const struct digest *digest);

/* Adds up to `limit` bytes from the position of `fd`. Returns 0 or a negative errno. */
int digest_read(struct digest *digest, int fd, uint64_t limit);
/*
 * Starts the digest again, adds all that `fd` has left to read, and closes `fd`. A negative `fd` is
 * taken for the error of a failed open, and is returned.
 */
int digest_file(struct digest *digest, int fd);

#endif
