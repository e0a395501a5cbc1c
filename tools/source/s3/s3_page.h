/* One page of a bucket's listing, in either version of the protocol. */
#ifndef TOOLS_SOURCE_S3_S3_PAGE_H
#define TOOLS_SOURCE_S3_S3_PAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define S3_PAGE_BYTES_MAX (16 << 20)

struct s3_object {
	char *key, *etag;  /* `etag` may be NULL */
	size_t key_length; /* it may have a NUL in it */
	uint64_t size;
	struct timespec mtime; /* zero if it is not given */
	bool is_group;	       /* a common prefix, which has only a key */
};

struct s3_page {
	struct s3_object *objects;
	size_t count;
	bool truncated;
	bool is_old; /* version 1 */
	char *token; /* for the next page, or NULL; in version 1, a marker */
};

/* Release it either way. -EBADMSG: it is not a whole and sound listing. */
int s3_page_parse(struct s3_page *page, const char *xml, size_t length);
void s3_page_release(struct s3_page *page);

#endif
