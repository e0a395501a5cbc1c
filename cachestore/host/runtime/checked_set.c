/*
 * The checked set is an array of cells, with no header. An item has one possible cell, and is in
 * the set if that holds its tag. A tag is a hash of the item, the dataset and the boot, so whatever
 * else a cell holds, even through damage, means only that the item is not in the set.
 */
#include "cachestore/host/runtime/checked_set.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/base/sys.h"
#include "cachestore/host/runtime/run_dir.h"

#define BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"
#define BOOT_ID_LENGTH 36

/* Only what is in memory needs a cell, and the largest set has enough for 128 GiB of any files. */
#define SET_SIZE_MIN (4 << 10)
#define SET_SIZE_MAX (32 << 20)
/* A set is replaced once its dataset needs one of over this many times its size. */
#define OUTGROWN_FACTOR 4
/* The multiples of this number, which is 2^64 over the golden ratio, are evenly spread. */
#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)

typedef _Atomic uint32_t cell;

uint64_t cs_checked_set_index(uint64_t offset)
{
	return offset / CS_ALIGNED_MIN;
}

static size_t size_for(uint64_t bytes)
{
	size_t size = SET_SIZE_MIN;

	while (size < SET_SIZE_MAX && size / sizeof(cell) < cs_checked_set_index(bytes))
		size *= 2;
	return size;
}

static int read_salt(uint64_t *out, const struct cs_dataset *dataset)
{
	char boot_id[BOOT_ID_LENGTH];
	const int fd = cs_open(BOOT_ID_PATH, O_RDONLY);
	int rc;

	if (fd < 0)
		return fd;
	rc = cs_read_at(fd, boot_id, sizeof(boot_id), 0);
	SYS(close, fd);
	if (rc == 0)
		*out = cs_hash(boot_id, sizeof(boot_id), dataset->seed);
	return rc;
}

/* -EBADMSG: the file is not of a size that a set can have, or is outgrown. */
static int map_set(struct cs_checked_set *set, const char *path, size_t wanted)
{
	struct stat st;
	size_t size;
	int rc = sys_stat(AT_FDCWD, path, &st, 0);

	if (rc < 0)
		return rc;
	size = st.st_size;
	if (!powerof2(size) || size < MAX(wanted / OUTGROWN_FACTOR, SET_SIZE_MIN))
		return -EBADMSG;
	rc = cs_map(&set->mapping.start, path, size, PROT_READ | PROT_WRITE);
	if (rc < 0)
		return rc;
	set->mapping.length = size;
	set->bits = __builtin_ctzl(size / sizeof(cell));
	return 0;
}

int cs_checked_set_open(struct cs_checked_set *set, const struct cs_dataset *dataset,
			uint64_t bytes)
{
	const size_t size = size_for(bytes);
	char path[CS_PATH_MAX];
	unsigned rename_flags;
	int rc = read_salt(&set->salt, dataset);

	if (rc < 0)
		return rc;
	cs_run_path(path, dataset->cache->dir, dataset->name, CS_SUFFIX_CHECKED_SET);
	rc = map_set(set, path, size);
	if (bytes == 0 || (rc != -ENOENT && rc != -EBADMSG))
		return rc;
	/* If another process creates the file first, this one uses that file too. */
	rename_flags = rc == -ENOENT ? RENAME_NOREPLACE : 0;
	rc = cs_install(path, NULL, 0, size, rename_flags);
	if (rc < 0 && rc != -EEXIST)
		return rc;
	return map_set(set, path, size);
}

void cs_checked_set_close(struct cs_checked_set *set)
{
	if (set->mapping.start)
		SYS(munmap, set->mapping.start, set->mapping.length);
	*set = (struct cs_checked_set){ 0 };
}

/* The items of one file have consecutive cells, and those of consecutive files lie far apart. */
static cell *cell_of(const struct cs_checked_set *set, uint64_t file, uint64_t index)
{
	const uint64_t first = (file * GOLDEN) >> (64 - set->bits);
	const uint64_t mask = (UINT64_C(1) << set->bits) - 1;

	return (cell *)set->mapping.start + ((first + index) & mask);
}

/* It is never 0, which marks an empty cell. */
static uint32_t tag_of(const struct cs_checked_set *set, const struct cs_checked_item *item)
{
	return (uint32_t)cs_hash(item, sizeof(*item), set->salt) | 1;
}

void cs_checked_set_prefetch(const struct cs_checked_set *set, uint64_t file, uint64_t index)
{
	if (set->mapping.start)
		__builtin_prefetch(cell_of(set, file, index));
}

bool cs_checked_set_has(const struct cs_checked_set *set, const struct cs_checked_item *item)
{
	return set->mapping.start && *cell_of(set, item->file, item->index) == tag_of(set, item);
}

void cs_checked_set_add(const struct cs_checked_set *set, const struct cs_checked_item *item)
{
	if (set->mapping.start && !cs_checked_set_has(set, item))
		*cell_of(set, item->file, item->index) = tag_of(set, item);
}

void cs_checked_set_remove(const struct cs_checked_set *set, uint64_t file, uint64_t first,
			   uint64_t last)
{
	if (!set->mapping.start)
		return;
	for (uint64_t index = first; index <= last; index++) {
		cell *found = cell_of(set, file, index);

		/* A needless store would make the kernel write the page to the drive again. */
		if (*found != 0)
			*found = 0;
	}
}
