/* A prefix in an S3 bucket as a source: s3.c makes its requests, and s3_list.c lists it. */
#ifndef TOOLS_SOURCE_S3_S3_H
#define TOOLS_SOURCE_S3_S3_H

#include <pthread.h>

#include "tools/aws/sign.h"
#include "tools/source/web/web.h"

#define S3_KEY_ENDPOINT SOURCE_KEY_ENDPOINT
#define S3_KEY_UNSIGNED "no-sign-request"
#define S3_KEY_REQUESTER_PAYS "requester-pays"

#define S3_BUCKET_MAX 255

struct s3 {
	struct web web;
	struct profile profile;
	char bucket[S3_BUCKET_MAX + 1];
	char prefix[PATH_MAX + 1]; /* empty, or ends in a slash */
	const char *endpoint;	   /* NULL for AWS */
	bool anonymous, requester_pays;
	atomic_bool has_listed, lists_the_old_way;

	pthread_mutex_t lock; /* guards the rest */
	unsigned epoch;	      /* counts changes to it */
	char region[SIGN_REGION_MAX];
	time_t skew; /* how far the server's clock is ahead */
	bool has_keys;
	struct credentials keys;
	double refresh_at;
	unsigned rejections; /* of one set of keys after another */
};

/* The rest is for the parts of this source. */

int s3_list(struct source *source, struct sink *sink);

/* Begins a signed request for the key below the prefix, or for the bucket with a query. */
void s3_begin(struct s3 *s3, struct web_request *request, enum http_method method, const char *path,
	      const char *query);

/* In s3_errors.c: as `explain` in struct web. */
int s3_explain(struct web *web, struct web_request *request, int rc);
/* Call with the lock. Returns 1 if the keys have changed, and 0 if not. */
int s3_refresh_keys(struct s3 *s3, char why[AWS_WHY_MAX]);

#endif
