/* Parses one page of a bucket's listing, in either version of ListObjects. */
#ifndef TOOLS_SOURCE_S3_S3_PAGE_H
#define TOOLS_SOURCE_S3_S3_PAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define S3_PAGE_BYTES_MAX (16 << 20)

struct s3_object {
	char *key;
	size_t key_length; /* this is more than strlen() if the key has a NUL in it */
	char *etag;	   /* without its quotes; NULL if it is not given */
	uint64_t size;
	struct timespec mtime; /* zero if it is not given */
	bool is_prefix;	       /* it is a common prefix, which has only a key, and not an object */
};

/* A page owns all its strings. */
struct s3_page {
	struct s3_object *objects;
	size_t count;
	bool truncated; /* more pages follow */
	bool is_v1;
	char *token; /* asks for the next page, or is NULL; in version 1 it is a marker */
};

/*
 * Returns 0 or a negative errno. Call s3_page_release() even if it fails.
 * -EBADMSG: the text is not a whole and valid listing.
 */
int s3_page_parse(struct s3_page *page, const char *xml, size_t length);
/* Leaves the page empty, so that it may be released again. */
void s3_page_release(struct s3_page *page);

#endif
