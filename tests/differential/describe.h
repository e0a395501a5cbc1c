/*
 * Traces what calls report about files. Left out, since the design leaves them open: atime,
 * st_blksize, and the order of a directory. Device and inode numbers become labels, so that the
 * runs agree only if a file has one identity, and no other file has the same.
 */
#ifndef DIFFERENTIAL_DESCRIBE_H
#define DIFFERENTIAL_DESCRIBE_H

#include <stddef.h>
#include <sys/stat.h>

/* Gives the next label to a file of the tree. In place, any file not so given is just "new". */
void describe_expect(dev_t dev, ino_t ino);
void describe_stat(const struct stat *st);

/* Collects lines in any order, to trace them sorted. Zero it before use. */
struct listing {
	struct listing_line *lines;
	size_t count;
};

/* `st` may be NULL; if its mode is 0, only its device and inode count. */
__attribute__((format(printf, 3, 4))) void
listing_add(struct listing *listing, const struct stat *st, const char *format, ...);
/* Both leave the listing empty. */
void listing_trace(struct listing *listing);
void listing_discard(struct listing *listing);

#endif
