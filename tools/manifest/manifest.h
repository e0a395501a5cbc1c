/*
 * Reads a manifest, which is either a list with one path on each line, or a table whose header
 * names a `path` column.
 *
 * Threads: one thread at a time may use a manifest.
 */
#ifndef TOOLS_MANIFEST_MANIFEST_H
#define TOOLS_MANIFEST_MANIFEST_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct manifest;

/* The strings of a row last until the next row is read. */
struct manifest_row {
	uint64_t line;
	const char *path; /* as cs_listing_add() takes it; never the root */
	bool is_dir;	  /* the path was written with a final slash */
	bool has_size, has_mtime;
	uint64_t size;
	struct timespec mtime;
	const char *etag; /* empty if there is none */
};

/*
 * Takes over `fd`, even on failure, which can only be -ENOMEM. A path in the manifest may start
 * with `source`, which must outlive the manifest. If `source` is NULL, paths are given as they were
 * written, and are not checked.
 */
int manifest_open(struct manifest **out, int fd, const char *source);
/* Accepts NULL. */
void manifest_close(struct manifest *manifest);

/* Returns 1 with a row, 0 at the end, or -EINVAL. */
int manifest_next(struct manifest *manifest, struct manifest_row *out);
/* After manifest_next() has failed, returns the reason, such as "line 3: the path is empty". */
const char *manifest_error(const struct manifest *manifest);
/*
 * Returns whether the manifest was read as a list although its first line has a separator in it,
 * so that it may be a table that lacks its header.
 */
bool manifest_may_be_table(const struct manifest *manifest);

#endif
