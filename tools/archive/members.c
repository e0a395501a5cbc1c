/* Turns the members of an archive into entries of the dataset, and gives them to the sink. */
#include "tools/archive/members.h"

#include <string.h>
#include <sys/param.h>

#include "cachestore/host/base/large_format.h"
#include "cachestore/host/read/large.h"
#include "tools/listing/filter.h"

#define MEASURE_BLOCK (16 << 10)
/* A hole takes no space in the cache, but its zeros take time, so it counts for this fraction. */
#define HOLE_DIVISOR 256

/* Makes the entry for the current member, or for the archive's directory if there is none yet. */
static struct cs_entry make_entry(const struct level *level, mode_t type)
{
	struct archive_entry *member = level->member;
	struct cs_entry entry = source_entry(type);
	/* Whatever the archive says, the owner may read each file and enter each directory. */
	const mode_t for_owner = S_ISDIR(type) ? S_IRUSR | S_IXUSR : S_IRUSR;

	entry.id = level->walk->member_number;
	entry.shard = level->walk->extract->shard->id;
	entry.locator = level->walk->member_number | CS_LOCATOR_SEQUENTIAL;
	if (!member)
		return entry;
	if (archive_entry_perm(member) != 0)
		entry.mode = type | (archive_entry_perm(member) & ACCESSPERMS) | for_owner;
	if (archive_entry_mtime_is_set(member)) {
		entry.mtime.tv_sec = archive_entry_mtime(member);
		entry.mtime.tv_nsec = archive_entry_mtime_nsec(member);
	}
	return entry;
}

/* Counts `bytes` against what the shard may expand to. */
static int charge(struct level *level, uint64_t bytes)
{
	if (bytes > level->walk->list_allowance)
		return level_fail(level, INPUT_TOO_BIG);
	level->walk->list_allowance -= bytes;
	return 0;
}

/* Returns whether the filters keep the path. If not, the shard is marked as filtered. */
static bool apply_filters(struct extract *extract, const char *path, bool is_dir)
{
	if (filter_judge_whole(extract->rules, extract->is_root, path, is_dir) != FILTER_DROP)
		return true;
	extract->filtered = true;
	return false;
}

static int add_directory(struct level *level, const char *path)
{
	struct extract *extract = level->walk->extract;
	const struct cs_entry entry = make_entry(level, S_IFDIR);

	if (!apply_filters(extract, path, true))
		return 0;
	return extract->sink->add_member(extract->sink, path, &entry);
}

/* Adds the current member, which is a file or a link. */
static int add_member(struct level *level, const struct cs_entry *entry)
{
	struct extract *extract = level->walk->extract;
	struct name *name;
	/* Even a member that the filters drop is remembered, since a hard link may refer to it. */
	const int rc = names_add(&level->names, level->path, &name);

	if (rc == -E2BIG)
		return level_fail(level, "it has over 10 million members");
	if (rc < 0)
		return level_fail(level, "out of memory");
	name->locator = S_ISREG(entry->mode) ? entry->locator : 0;
	name->size = entry->size;
	if (!apply_filters(extract, level->path, false))
		return 0;
	/* A name that comes twice in the archive is counted once. */
	if (rc > 0)
		extract->members++;
	return extract->sink->add_member(extract->sink, level->path, entry);
}

/* Returns what a member of `size` bytes counts for. Only a large file keeps its holes. */
static uint64_t weight_of(struct archive_entry *member, uint64_t size)
{
	la_int64_t offset, length;
	uint64_t stored = 0;

	if (size < CS_LARGE_MIN || archive_entry_sparse_reset(member) == 0)
		return size;
	/* An extent is stored in whole blocks, and may start and end anywhere in one. */
	while (stored < size && archive_entry_sparse_next(member, &offset, &length) == ARCHIVE_OK)
		stored += (uint64_t)length + 2 * CS_BLOCK_SIZE;
	stored = MIN(stored, size);
	return stored + (size - stored) / HOLE_DIVISOR;
}

/* Finds the size of the current member, and charges for it. */
static int measure(struct level *level, uint64_t *size)
{
	char block[MEASURE_BLOCK];

	if (archive_entry_size_is_set(level->member)) {
		*size = archive_entry_size(level->member);
		return charge(level, weight_of(level->member, *size));
	}
	/* A zip file that is read as a stream may give a member's size only after its bytes. */
	*size = 0;
	for (;;) {
		const la_ssize_t n = input_read(&level->input, block, sizeof(block));
		int rc;

		if (n < 0)
			return level_fail_in_input(level);
		if (n == 0)
			return 0;
		*size += n;
		rc = charge(level, n);
		if (rc < 0)
			return rc;
	}
}

static int list_file(struct level *level)
{
	struct cs_entry entry = make_entry(level, S_IFREG);
	int rc;

	entry.locator = level_locator(level);
	rc = measure(level, &entry.size);
	if (rc < 0)
		return rc;
	return add_member(level, &entry);
}

/* A hard link becomes a file of its own, with the locator and the size of its target. */
static int list_hard_link(struct level *level)
{
	struct cs_entry entry = make_entry(level, S_IFREG);
	char target_path[LEVEL_PATH_MAX];
	const struct name *target;
	int rc;

	level_make_path(level, target_path, archive_entry_hardlink(level->member));
	target = names_find(&level->names, target_path);
	if (!target || target->locator == 0)
		return level_skip(level,
				  "it is a hard link to something that is not an earlier file");
	entry.locator = target->locator;
	entry.size = target->size;
	rc = charge(level, entry.size);
	if (rc < 0)
		return rc;
	return add_member(level, &entry);
}

static int list_symbolic_link(struct level *level)
{
	struct cs_entry entry = make_entry(level, S_IFLNK);
	const char *target = archive_entry_symlink(level->member);
	const size_t length = target ? strnlen(target, PATH_MAX) : 0;

	if (length == 0 || length == PATH_MAX)
		return level_skip(level, "it is a link whose target is empty or too long");
	entry.target = target;
	entry.target_length = length;
	entry.size = length;
	return add_member(level, &entry);
}

int members_list_directory(struct level *level)
{
	/* The dataset's root is there already. */
	if (*level->dir == '\0')
		return 0;
	return add_directory(level, level->dir);
}

int members_list_current(struct level *level)
{
	/* Each member costs a header's worth, so that empty ones are not without limit either. */
	const int rc = charge(level, TAR_BLOCK);

	if (rc < 0)
		return rc;
	if (archive_entry_hardlink(level->member))
		return list_hard_link(level);
	switch (archive_entry_filetype(level->member)) {
	case AE_IFREG:
		return list_file(level);
	case AE_IFLNK:
		return list_symbolic_link(level);
	case AE_IFDIR:
		return add_directory(level, level->path);
	default:
		return level_skip(level, "it is a device, a FIFO or a socket");
	}
}
