/* Reads a manifest: one path a line, or a table whose header names a `path` column. */
#ifndef TOOLS_MANIFEST_MANIFEST_H
#define TOOLS_MANIFEST_MANIFEST_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct manifest;

/* Its texts last until the next row is read. */
struct manifest_row {
	uint64_t line;
	const char *path; /* as cs_listing_add() takes it, and not the root */
	bool is_dir;
	bool has_size, has_mtime;
	uint64_t size;
	struct timespec mtime;
	const char *etag; /* empty if there is none */
};

/*
 * Takes over `fd`, even on failure. A path may start with `source`, which must outlive it. If that
 * is NULL, paths come unchecked, as they were written.
 */
int manifest_open(struct manifest **out, int fd, const char *source);
/* Accepts NULL. */
void manifest_close(struct manifest *manifest);

/* Returns 1 with a row, 0 at the end, or -EINVAL. */
int manifest_next(struct manifest *manifest, struct manifest_row *out);
/* Whether it has been read as a list, though its first line has a separator in it. */
bool manifest_may_be_table(const struct manifest *manifest);
/* After an error: like "line 3: the size 'x' is not a number of bytes". */
const char *manifest_error(const struct manifest *manifest);

#endif
