/* Reads the pages of one listing request in turn, and retries each. */
#ifndef TOOLS_SOURCE_S3_S3_PAGER_H
#define TOOLS_SOURCE_S3_S3_PAGER_H

#include "tools/source/s3/s3.h"
#include "tools/source/s3/s3_page.h"

struct s3_pager {
	struct s3 *s3;
	struct web_request *request; /* has `why` after an error */
	const char *prefix;
	const char *after; /* start after this key, unless it is empty */
	bool by_directory;
	bool probe; /* make the first page one key, since there may be none that is wanted */

	/* Zero these. */
	struct s3_page page;
	uint64_t pages, empty_pages, landmark;
};

/* Returns 1 with the next `page`, 0 at the end, or an error. Every key in it has the prefix. */
int s3_pager_next(struct s3_pager *pager);
void s3_pager_release(struct s3_pager *pager);

#endif
