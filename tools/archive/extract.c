#include "tools/archive/extract.h"

#include <archive_entry.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "tools/archive/input.h"
#include "tools/archive/names.h"
#include "tools/archive/zip_names.h"
#include "tools/listing/filter.h"
#include "tools/util/path.h"
#include "tools/util/text.h"

#define NESTING_MAX 3
#define EXPANSION_FACTOR 500
#define EXPANSION_FREE (UINT64_C(256) << 20)
#define TAR_BLOCK 512

struct walk {
	struct extract *extract;
	uint64_t number;			/* of members so far, at any depth */
	uint64_t to_list, to_read[NESTING_MAX]; /* bytes that are still allowed; by depth */
	locale_t utf8;
};

/* One archive: the shard, or one within it. */
struct level {
	struct input input;
	struct walk *walk;
	unsigned depth;
	struct names names;
	const char *dir; /* of its members */

	struct archive_entry *member;
	char path[2 * PATH_MAX];
};

static int walk_archive(struct level *level);

/* Takes the suffix off an archive's path, unless that would leave no usable name. */
static void name_directory(char *path)
{
	char *name = basename(path), *dot = strrchr(name, '.');

	if (extract_suffix_length(path) > 0)
		dot = strchr(name, '\0') - extract_suffix_length(path);
	if (dot && name + strspn(name, ".") < dot)
		*dot = '\0';
}

static int fail(const struct level *level, const char *why)
{
	char *out = level->walk->extract->why;

	if (level->depth > 1)
		snprintf(out, SOURCE_WHY_MAX, "in the archive for '%.100s': %.120s", level->dir,
			 why);
	else
		snprintf(out, SOURCE_WHY_MAX, "%s", why);
	text_trim(out);
	return -EBADMSG;
}

static int fail_in_library(const struct level *level)
{
	return fail(level, input_error(&level->input));
}

static int skip(const struct level *level, const char *reason)
{
	struct sink *sink = level->walk->extract->sink;

	if (sink)
		sink->skip(sink, level->path, reason);
	return 0;
}

/* As tar does, it takes an absolute name for a relative one. What is too long stays so. */
static void make_path(const struct level *level, char out[2 * PATH_MAX], const char *name)
{
	snprintf(out, 2 * PATH_MAX, "%s/%s", level->dir, name);
	if (strlen(out) < 2 * PATH_MAX - 1)
		path_tidy(out);
}

static uint64_t locator_of(const struct level *level)
{
	const uint64_t offset = archive_filter_bytes(level->input.archive, 0);

	if (input_is_plain_tar(&level->input) && offset % TAR_BLOCK == 0 &&
	    archive_entry_filetype(level->member) == AE_IFREG &&
	    archive_entry_sparse_count(level->member) == 0)
		return level->input.start + offset;
	return level->walk->number | CS_LOCATOR_SEQUENTIAL;
}

static struct cs_entry entry_of(const struct level *level, mode_t type)
{
	struct cs_entry entry = source_entry(type);

	if (level->member && archive_entry_perm(level->member))
		entry.mode = type | (archive_entry_perm(level->member) & 0777) |
			     (S_ISDIR(type) ? 0500 : 0400);
	if (level->member && archive_entry_mtime_is_set(level->member))
		entry.mtime = (struct timespec){ archive_entry_mtime(level->member),
						 archive_entry_mtime_nsec(level->member) };
	entry.id = level->walk->number;
	entry.shard = level->walk->extract->shard->id;
	entry.place = level->walk->number | CS_LOCATOR_SEQUENTIAL;
	return entry;
}

static int charge(struct level *level, uint64_t bytes)
{
	uint64_t *allowed = &level->walk->to_list;

	return __builtin_sub_overflow(*allowed, bytes, allowed) ? fail(level, INPUT_TOO_BIG) : 0;
}

static bool is_dropped(struct extract *extract, const char *path, bool is_dir)
{
	const bool dropped =
		filter_judge_whole(extract->rules, extract->is_root, path, is_dir) == FILTER_DROP;

	extract->filtered |= dropped;
	return dropped;
}

static int add(struct level *level, const struct cs_entry *entry)
{
	struct extract *extract = level->walk->extract;
	struct name *name;
	int rc = S_ISDIR(entry->mode) ? 0 : names_add(&level->names, level->path, &name);

	if (rc < 0)
		return fail(level,
			    rc == -E2BIG ? "it has over 10 million members" : "out of memory");
	if (!S_ISDIR(entry->mode))
		*name = (struct name){ name->hash, S_ISREG(entry->mode) ? entry->place : 0,
				       entry->size };
	if (is_dropped(extract, level->path, S_ISDIR(entry->mode)))
		return 0;
	extract->members += rc;
	return extract->sink->add_member(extract->sink, level->path, entry);
}

/* A zip file that is read as a stream may give a member's size only after its bytes. */
static int measure(struct level *level, uint64_t *size)
{
	char block[16 << 10];
	la_ssize_t n;

	if (archive_entry_size_is_set(level->member)) {
		*size = archive_entry_size(level->member);
		return charge(level, *size);
	}
	while ((n = input_read(&level->input, block, sizeof(block))) > 0) {
		*size += n;
		if (charge(level, n) < 0)
			return -EBADMSG;
	}
	return n < 0 ? fail_in_library(level) : 0;
}

static int list_file(struct level *level)
{
	struct cs_entry entry = entry_of(level, S_IFREG);

	entry.place = locator_of(level);
	return measure(level, &entry.size) ?: add(level, &entry);
}

static int list_hard_link(struct level *level)
{
	struct cs_entry entry = entry_of(level, S_IFREG);
	const struct name *first;
	char path[2 * PATH_MAX];

	make_path(level, path, archive_entry_hardlink(level->member));
	first = names_find(&level->names, path);
	if (!first || !first->place)
		return skip(level, "it is a hard link to something that is not an earlier file");
	entry.place = first->place;
	entry.size = first->size;
	return charge(level, entry.size) ?: add(level, &entry);
}

static int list_symbolic_link(struct level *level)
{
	struct cs_entry entry = entry_of(level, S_IFLNK);

	entry.target = archive_entry_symlink(level->member);
	entry.size = entry.target_length = entry.target ? strnlen(entry.target, PATH_MAX) : 0;
	if (entry.size == 0 || entry.size == PATH_MAX)
		return skip(level, "it is a link whose target is empty or too long");
	return add(level, &entry);
}

static int list_member(struct level *level)
{
	const struct cs_entry dir = entry_of(level, S_IFDIR);

	if (archive_entry_hardlink(level->member))
		return list_hard_link(level);
	switch (archive_entry_filetype(level->member)) {
	case AE_IFREG:
		return list_file(level);
	case AE_IFLNK:
		return list_symbolic_link(level);
	case AE_IFDIR:
		return add(level, &dir);
	default:
		return skip(level, "it is a device, a FIFO or a socket");
	}
}

static int walk_nested(struct level *outer)
{
	const uint64_t place = locator_of(outer);
	struct level *level;
	int rc;

	/* A filter may name the archive itself, which the paths of its members do not show. */
	outer->walk->extract->filtered = true;
	if (filter_judge_whole(outer->walk->extract->rules, false, outer->path, false) ==
	    FILTER_DROP)
		return 0;
	if (outer->depth == NESTING_MAX)
		return fail(outer, "archives are nested more than 3 deep");
	level = calloc(1, sizeof(*level));
	if (!level)
		return fail(outer, "out of memory");
	name_directory(outer->path);
	level->walk = outer->walk;
	level->depth = outer->depth + 1;
	level->dir = outer->path;
	level->input.parent = place & CS_LOCATOR_SEQUENTIAL ? &outer->input : NULL;
	level->input.start = place;
	level->input.size = archive_entry_size(outer->member);
	rc = walk_archive(level);
	free(level);
	return rc;
}

static int visit(struct level *level)
{
	struct extract *extract = level->walk->extract;
	const char *name = archive_entry_pathname(level->member), *problem;
	const bool is_file = archive_entry_filetype(level->member) == AE_IFREG &&
			     !archive_entry_hardlink(level->member);

	level->walk->number++;
	make_path(level, level->path, name ?: "?");
	if (archive_entry_is_encrypted(level->member) > 0)
		return fail(level, "it is encrypted");
	if (!name)
		return skip(level, "its name is marked as UTF-8, and is not");
	if ((problem = path_fault(level->path)))
		return skip(level, problem);
	if (strcmp(level->path, level->dir) == 0)
		return archive_entry_filetype(level->member) == AE_IFDIR
			       ? 0
			       : skip(level, "it has no name");
	if (is_file && extract_is_wanted(extract->rules, level->path))
		return walk_nested(level);
	if (extract->sink)
		return charge(level, TAR_BLOCK) ?: list_member(level);
	extract->member = level->path;
	extract->reader = &level->input;
	return is_file ? extract->offer(extract, locator_of(level)) : 0;
}

/* In the C locale a tar's names stay the bytes that they are, but a zip's would be lost. */
static int next_member(struct level *level)
{
	const locale_t before = uselocale(level->input.is_zip ? level->walk->utf8 : (locale_t)0);
	const int rc = input_next(&level->input, &level->member);

	if (rc > 0) {
		archive_entry_pathname(level->member);
		archive_entry_symlink(level->member);
		zip_names_restore(&level->input, level->member);
	}
	uselocale(before);
	return rc;
}

static int walk_members(struct level *level)
{
	int rc;

	while ((rc = next_member(level)) > 0)
		if ((rc = visit(level)) < 0)
			return rc;
	return rc < 0 ? fail_in_library(level) : 0;
}

static int walk_archive(struct level *level)
{
	const struct cs_entry dir = entry_of(level, S_IFDIR);
	struct extract *extract = level->walk->extract;
	int rc = 0;

	level->input.fd = extract->fd;
	level->input.allowance = &level->walk->to_read[level->depth - 1];
	if (extract->sink && *level->dir && !is_dropped(extract, level->dir, true))
		rc = extract->sink->add_member(extract->sink, level->dir, &dir);
	if (rc == 0)
		rc = input_open(&level->input) ? walk_members(level) : fail_in_library(level);
	input_close(&level->input);
	names_release(&level->names);
	return rc;
}

int extract_walk(struct extract *extract)
{
	const uint64_t size = extract->shard->file.size,
		       allowed = EXPANSION_FACTOR * size + EXPANSION_FREE;
	struct walk walk = { extract,
			     0,
			     allowed,
			     { allowed, allowed, allowed },
			     newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0) };
	char dir[PATH_MAX];
	struct level level = { .input.size = size, .walk = &walk, .depth = 1, .dir = dir };
	int rc;

	stpcpy(dir, extract->is_root ? "" : extract->shard->path);
	name_directory(dir);
	extract->members = 0;
	extract->filtered = false;
	extract->why[0] = '\0';
	rc = walk_archive(&level);
	if (walk.utf8)
		freelocale(walk.utf8);
	return rc;
}

int extract_read(struct extract *extract, char *data, size_t length, bool last)
{
	la_ssize_t n = 1;
	size_t done = 0;
	char more;

	while (done < length && (n = input_read(extract->reader, data + done, length - done)) > 0)
		done += n;
	/* A zip's checksum is compared only when the end is reached. */
	if (done == length && (!last || (n = input_read(extract->reader, &more, 1)) == 0))
		return 0;
	snprintf(extract->why, sizeof(extract->why), "%s",
		 n < 0 ? input_error(extract->reader) : "it has another size than its header says");
	text_trim(extract->why);
	return -EBADMSG;
}
