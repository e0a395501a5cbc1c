/*
 * Walks a shard from start to end, and goes down into each archive in it that is to be unpacked.
 * Each member that a dataset can have is then listed, by members.c, or offered to the caller. Both
 * kinds of walk take the same path here, so that they give the members the same numbers.
 */
#include "tools/archive/extract.h"

#include <stdlib.h>
#include <string.h>

#include "tools/archive/level.h"
#include "tools/archive/members.h"
#include "tools/archive/zip_names.h"
#include "tools/listing/filter.h"
#include "tools/util/path.h"
#include "tools/util/text.h"

/* A shard may expand to this many times its size, plus a fixed amount. */
#define EXPANSION_FACTOR 500
#define EXPANSION_FIXED (UINT64_C(256) << 20)

static int walk_archive(struct level *level);

/* Turns an archive's path into that of its members' directory, by removing its suffix. */
static void remove_suffix(char *path)
{
	const size_t known_length = extract_suffix_length(path);
	char *name = basename(path), *suffix;

	if (known_length > 0)
		suffix = name + strlen(name) - known_length;
	else
		suffix = strrchr(name, '.');
	/* The suffix stays if nothing but dots would be left of the name. */
	if (suffix && suffix > name + strspn(name, "."))
		*suffix = '\0';
}

/* Walks the archive that is the current member of `outer`. */
static int walk_nested(struct level *outer)
{
	struct extract *extract = outer->walk->extract;
	const uint64_t locator = level_locator(outer);
	struct level *level;
	int rc;

	/*
	 * Some filter might name this archive itself, which the paths of its members do not show.
	 * So the listing always depends on the filters.
	 */
	extract->filtered = true;
	if (filter_judge_whole(extract->rules, false, outer->path, false) == FILTER_DROP)
		return 0;
	if (outer->depth == LEVEL_DEPTH_MAX)
		return level_fail(outer, "archives are nested more than 3 deep");
	level = calloc(1, sizeof(*level));
	if (!level)
		return level_fail(outer, "out of memory");
	remove_suffix(outer->path);
	level->walk = outer->walk;
	level->depth = outer->depth + 1;
	level->dir = outer->path;
	/* An archive that has an offset is read straight from the shard, where it can seek. */
	if (locator & CS_LOCATOR_SEQUENTIAL)
		level->input.parent = &outer->input;
	level->input.start = locator;
	level->input.size = archive_entry_size(outer->member);
	rc = walk_archive(level);
	free(level);
	return rc;
}

static int offer_member(struct level *level)
{
	struct extract *extract = level->walk->extract;

	extract->member = level->path;
	extract->reader = &level->input;
	return extract->offer(extract, level_locator(level));
}

static int visit_member(struct level *level)
{
	const struct extract *extract = level->walk->extract;
	const char *name = archive_entry_pathname(level->member), *problem;
	const mode_t type = archive_entry_filetype(level->member);
	const bool is_file = type == AE_IFREG && !archive_entry_hardlink(level->member);

	level->walk->member_number++;
	level_make_path(level, level->path, name ? name : "?");
	if (archive_entry_is_encrypted(level->member) > 0)
		return level_fail(level, "it is encrypted");
	if (!name)
		return level_skip(level, "its name is marked as UTF-8, and is not");
	problem = path_problem(level->path);
	if (problem)
		return level_skip(level, problem);
	if (strcmp(level->path, level->dir) == 0) {
		/* Many archives have a member "./" for their own directory. */
		if (type == AE_IFDIR)
			return 0;
		return level_skip(level, "it has no name");
	}
	if (is_file && extract_is_wanted(extract->rules, level->path))
		return walk_nested(level);
	if (extract->sink)
		return members_list_current(level);
	if (is_file)
		return offer_member(level);
	return 0;
}

/*
 * Returns as input_next() does. libarchive converts names to the thread's locale. In the C locale a
 * tar's names stay the bytes that they are, but a zip's would be lost, so a zip is read in UTF-8.
 */
static int next_member(struct level *level)
{
	/* (locale_t)0 leaves the locale as it is. */
	const locale_t previous = uselocale(level->input.is_zip ? level->walk->utf8 : (locale_t)0);
	const int rc = input_next(&level->input, &level->member);

	if (rc > 0) {
		/* libarchive converts each text when it is first asked for, and keeps it. */
		archive_entry_pathname(level->member);
		archive_entry_symlink(level->member);
		zip_names_restore(&level->input, level->member);
	}
	uselocale(previous);
	return rc;
}

static int walk_members(struct level *level)
{
	if (!input_open(&level->input))
		return level_fail_in_input(level);
	for (;;) {
		int rc = next_member(level);

		if (rc < 0)
			return level_fail_in_input(level);
		if (rc == 0)
			return 0;
		rc = visit_member(level);
		if (rc < 0)
			return rc;
	}
}

static int walk_archive(struct level *level)
{
	const struct extract *extract = level->walk->extract;
	int rc = 0;

	level->input.fd = extract->fd;
	level->input.allowance = &level->walk->read_allowance[level->depth - 1];
	if (extract->sink)
		rc = members_list_directory(level);
	if (rc == 0)
		rc = walk_members(level);
	input_close(&level->input);
	names_release(&level->names);
	return rc;
}

int extract_walk(struct extract *extract)
{
	const uint64_t size = extract->shard->file.size;
	const uint64_t allowance = EXPANSION_FACTOR * size + EXPANSION_FIXED;
	struct walk walk = {
		.extract = extract,
		.utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0),
		.list_allowance = allowance,
	};
	char dir[PATH_MAX];
	struct level level = { .walk = &walk, .depth = 1, .dir = dir, .input.size = size };
	int rc;

	for (unsigned i = 0; i < LEVEL_DEPTH_MAX; i++)
		walk.read_allowance[i] = allowance;
	stpcpy(dir, extract->is_root ? "" : extract->shard->path);
	remove_suffix(dir);
	extract->members = 0;
	extract->filtered = false;
	extract->why[0] = '\0';
	rc = walk_archive(&level);
	if (walk.utf8)
		freelocale(walk.utf8);
	return rc;
}

/* `result` is what input_read() returned, where it failed or did not agree with the size. */
static int fail_to_read(struct extract *extract, la_ssize_t result)
{
	const char *why = "its size differs from the size in its header";

	if (result < 0)
		why = input_error(extract->reader);
	snprintf(extract->why, sizeof(extract->why), "%s", why);
	text_trim(extract->why);
	return -EBADMSG;
}

int extract_read(struct extract *extract, char *data, size_t length, bool last)
{
	la_ssize_t n;
	char extra;

	for (size_t done = 0; done < length; done += n) {
		n = input_read(extract->reader, data + done, length - done);
		if (n <= 0)
			return fail_to_read(extract, n);
	}
	if (!last)
		return 0;
	/* libarchive compares a zip's checksum only when a read reaches the member's end. */
	n = input_read(extract->reader, &extra, 1);
	if (n != 0)
		return fail_to_read(extract, n);
	return 0;
}
