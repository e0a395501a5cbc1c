/* The hash and the checksum of the stored format, over xxHash. */
#include "cachestore/host/base/hash.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cachestore/host/base/hash_bulk.h"

/*
 * xxHash is compiled in, because the shim may need nothing but libc. Only its streaming functions
 * allocate. They are not used, but an unoptimised build would keep their calls of malloc and free.
 */
#define malloc(size) ((void)(size), NULL)
#define free(pointer) ((void)(pointer))
#define XXH_INLINE_ALL
#include <xxhash.h>

/* A look-up hashes a few short inputs, for which one more call would be much of the cost. */
__attribute__((flatten)) uint64_t cs_hash(const void *data, size_t length, uint64_t seed)
{
	return XXH3_64bits_withSeed(data, length, seed);
}

uint64_t cs_checksum(uint64_t seed, uint64_t id, uint64_t offset, const void *data, size_t length)
{
	uint64_t sum = 0;

	for (size_t done = 0; done < length; done += CS_CHECKSUM_BLOCK) {
		const size_t block_length = MIN(length - done, CS_CHECKSUM_BLOCK);
		/* With this seed, the right bytes in the wrong file or position do not match. */
		const uint64_t position[] = { id, offset + done };
		const uint64_t block_seed = cs_hash(position, sizeof(position), seed);

		sum += cs_hash_bulk((const char *)data + done, block_length, block_seed);
	}
	return sum;
}
