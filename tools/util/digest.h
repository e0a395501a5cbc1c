/* XXH64 with seed 0, of bytes that come a few at a time. */
#ifndef TOOLS_UTIL_DIGEST_H
#define TOOLS_UTIL_DIGEST_H

#define XXH_INLINE_ALL
#include <xxhash.h>

struct digest {
	XXH64_state_t state;
	uint64_t length; /* of all that has been added */
};

void digest_init(struct digest *digest);
void digest_add(struct digest *digest, const void *data, size_t length);
/* Of all that has been added so far. */
uint64_t digest_value(const struct digest *digest);
/* Adds what read() gives, up to `most` bytes or the end of the file. */
int digest_read(struct digest *digest, int fd, uint64_t most);
/* Starts it anew with all of a file, and closes that. A negative `fd` is returned as the error. */
int digest_file(struct digest *digest, int fd);

#endif
