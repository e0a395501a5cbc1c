/* Feeds buffers and files to the streaming interface of xxHash. */
#include "tools/util/digest.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#define BUFFER_SIZE (64 << 10)

void digest_init(struct digest *digest)
{
	XXH64_reset(&digest->state, 0);
	digest->length = 0;
}

void digest_add(struct digest *digest, const void *data, size_t length)
{
	XXH64_update(&digest->state, data, length);
	digest->length += length;
}

uint64_t digest_value(const struct digest *digest)
{
	return XXH64_digest(&digest->state);
}

int digest_read(struct digest *digest, int fd, uint64_t limit)
{
	char buffer[BUFFER_SIZE];

	while (limit > 0) {
		const ssize_t length = read(fd, buffer, MIN(limit, sizeof(buffer)));

		if (length < 0)
			return -errno;
		if (length == 0)
			break;
		digest_add(digest, buffer, length);
		limit -= length;
	}
	return 0;
}

int digest_file(struct digest *digest, int fd)
{
	int rc;

	digest_init(digest);
	if (fd < 0)
		return fd;
	rc = digest_read(digest, fd, UINT64_MAX);
	close(fd);
	return rc;
}
