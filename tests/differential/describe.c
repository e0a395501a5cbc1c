#include "tests/differential/describe.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/differential/setup.h"
#include "tests/differential/trace.h"

#define NEW (-1)

static struct identity {
	dev_t dev;
	ino_t ino;
} identities[4096];
static size_t identity_count;

struct listing_line {
	char *text;
	struct stat st;
};

void describe_expect(dev_t dev, ino_t ino)
{
	if (identity_count == COUNT_OF(identities))
		errx(2, "too many files");
	identities[identity_count++] = (struct identity){ dev, ino };
}

static long label_of(const struct stat *st)
{
	for (size_t i = 0; i < identity_count; i++)
		if (identities[i].dev == st->st_dev && identities[i].ino == st->st_ino)
			return i;
	if (!setup.mapped)
		return NEW;
	describe_expect(st->st_dev, st->st_ino);
	return identity_count - 1;
}

static long nanoseconds(struct timespec time)
{
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

static bool is_new(struct timespec time)
{
	return tree_changes() && nanoseconds(time) >= nanoseconds(setup.start);
}

void describe_stat(const struct stat *st)
{
	/* Two real copies differ in their ctimes, and in how their blocks were allocated. */
	long ctime = tree_changes() ? 0 : nanoseconds(st->st_ctim);
	long blocks = tree_changes() ? 0 : st->st_blocks;

	trace("  file %ld, mode %o, links %ld, owner %d:%d, size %ld, blocks %ld, rdev %ld, "
	      "mtime %ld, ctime %ld",
	      label_of(st), st->st_mode, (long)st->st_nlink, st->st_uid, st->st_gid, st->st_size,
	      blocks, st->st_rdev, is_new(st->st_mtim) ? NEW : nanoseconds(st->st_mtim),
	      is_new(st->st_ctim) ? NEW : ctime);
}

void listing_add(struct listing *listing, const struct stat *st, const char *format, ...)
{
	struct listing_line line = { .st = st ? *st : (struct stat){ 0 } };
	int saved_errno = errno;
	va_list args;

	va_start(args, format);
	int length = vasprintf(&line.text, format, args);
	va_end(args);

	listing->lines = reallocarray(listing->lines, listing->count + 1, sizeof(line));
	if (length < 0 || !listing->lines)
		err(2, "cannot grow a listing");
	listing->lines[listing->count++] = line;
	errno = saved_errno;
}

static int by_text(const void *a, const void *b)
{
	const struct listing_line *first = a, *second = b;

	return strcmp(first->text, second->text);
}

void listing_trace(struct listing *listing)
{
	if (listing->count)
		qsort(listing->lines, listing->count, sizeof(*listing->lines), by_text);
	for (size_t i = 0; i < listing->count; i++) {
		const struct listing_line *line = &listing->lines[i];

		trace("  %s", line->text);
		if (line->st.st_mode)
			describe_stat(&line->st);
		else if (line->st.st_ino)
			trace("  file %ld", label_of(&line->st));
	}
	trace("  %zu in all", listing->count);
	listing_discard(listing);
}

void listing_discard(struct listing *listing)
{
	while (listing->count)
		free(listing->lines[--listing->count].text);
	free(listing->lines);
	listing->lines = NULL;
}
