/*
 * Reads the pages of one listing in turn, and retries each.
 *
 * Errors:  a negative errno, with the reason in the request's `why`.
 * Threads: one thread at a time may use a pager.
 */
#ifndef TOOLS_SOURCE_S3_S3_PAGER_H
#define TOOLS_SOURCE_S3_S3_PAGER_H

#include "tools/source/s3/s3.h"
#include "tools/source/s3/s3_page.h"

struct s3_pager {
	/* The caller sets these, and zeroes the rest. */
	struct s3 *s3;
	struct web_request *request;
	const char *prefix;
	const char *after;	  /* the listing starts after this key, unless it is empty */
	bool by_directory;	  /* a subdirectory comes as one common prefix */
	bool starts_with_one_key; /* the first page is kept short, in case no key is wanted */

	struct s3_page page; /* the latest one */
	uint64_t page_count; /* how many have been read */

	/* These are private. */
	uint64_t empty_pages; /* in a row */
	uint64_t saved_token_hash;
};

/* Returns 1 with the next `page`, in which every key has the prefix; 0 at the end; or an error. */
int s3_pager_next(struct s3_pager *pager);
void s3_pager_release(struct s3_pager *pager);

#endif
