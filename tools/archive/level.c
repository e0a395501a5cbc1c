/* What both walking and listing need to say or know about the current member of an archive. */
#include "tools/archive/level.h"

#include <stdio.h>
#include <string.h>

#include "tools/util/path.h"
#include "tools/util/text.h"

int level_fail(const struct level *level, const char *why)
{
	char *out = level->walk->extract->why;

	if (level->depth > 1)
		snprintf(out, SOURCE_WHY_MAX, "in the archive for '%.100s': %.120s", level->dir,
			 why);
	else
		snprintf(out, SOURCE_WHY_MAX, "%s", why);
	/* Some of libarchive's messages end in a newline. */
	text_trim(out);
	return -EBADMSG;
}

int level_fail_in_input(const struct level *level)
{
	return level_fail(level, input_error(&level->input));
}

int level_skip(const struct level *level, const char *reason)
{
	struct sink *sink = level->walk->extract->sink;

	if (sink)
		sink->skip(sink, level->path, reason);
	return 0;
}

/* As in tar, an absolute name is taken for a relative one. */
void level_make_path(const struct level *level, char out[LEVEL_PATH_MAX], const char *name)
{
	snprintf(out, LEVEL_PATH_MAX, "%s/%s", level->dir, name);
	/* A path that may have been cut is not tidied, since it could then pass for a valid one. */
	if (strlen(out) < LEVEL_PATH_MAX - 1)
		path_tidy(out);
}

uint64_t level_locator(const struct level *level)
{
	/* libarchive has just read the member's header, so its position is that of the bytes. */
	const uint64_t offset = archive_filter_bytes(level->input.archive, 0);
	const bool is_contiguous = archive_entry_filetype(level->member) == AE_IFREG &&
				   archive_entry_sparse_count(level->member) == 0;

	if (input_is_plain_tar(&level->input) && offset % TAR_BLOCK == 0 && is_contiguous)
		return level->input.start + offset;
	return level->walk->member_number | CS_LOCATOR_SEQUENTIAL;
}
