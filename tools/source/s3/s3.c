#include "tools/source/s3/s3.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "tools/source/common/kind.h"
#include "tools/util/clock.h"
#include "tools/util/report.h"

#define BUCKET_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
#define REFRESH_MARGIN (15 * 60.0)

/* Keys that live for less than the margin are renewed halfway, rather than for each request. */
static void plan_refresh(struct s3 *s3)
{
	const double left = (double)(s3->keys.expires - time(NULL) - s3->skew);

	s3->refresh_at = s3->keys.expires
				 ? clock_now() + MAX(MAX(left - REFRESH_MARGIN, left / 2), 1)
				 : INFINITY;
}

int s3_refresh_keys(struct s3 *s3, char why[AWS_WHY_MAX])
{
	struct credentials fresh;
	int rc = credentials_find(&fresh, why);
	const bool changed = rc > 0 && (strcmp(fresh.id, s3->keys.id) != 0 ||
					strcmp(fresh.secret, s3->keys.secret) != 0 ||
					strcmp(fresh.token, s3->keys.token) != 0);

	if (rc > 0) {
		s3->keys = fresh;
		s3->has_keys = true;
	}
	s3->epoch += changed;
	plan_refresh(s3);
	return rc < 0 ? rc : changed;
}

/* A certificate for "*.s3.amazonaws.com" does not cover a name with dots in it. */
static bool fits_in_host_name(const char *bucket)
{
	return bucket[strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-")] == '\0';
}

/* Returns whether the bucket's name is in the path. */
static bool start_url(const struct s3 *s3, struct url *url)
{
	const bool in_path = s3->endpoint || !fits_in_host_name(s3->bucket);

	url_start(url, s3->endpoint ?: "https://");
	if (!in_path) {
		url_add(url, s3->bucket);
		url_add(url, ".");
	}
	if (!s3->endpoint) {
		url_add(url, "s3.");
		url_add(url, s3->region);
		url_add(url, ".");
		url_add(url, sign_domain(s3->region));
	}
	if (in_path) {
		url_add(url, "/");
		url_add(url, s3->bucket);
	}
	return in_path;
}

void s3_begin(struct s3 *s3, struct web_request *request, enum http_method method, const char *path,
	      const char *query)
{
	char why[AWS_WHY_MAX];
	struct url url;

	pthread_mutex_lock(&s3->lock);
	/* The old keys may still work. If they do not, the server will say so. */
	if (clock_now() >= s3->refresh_at)
		s3_refresh_keys(s3, why);
	if (!start_url(s3, &url) || path)
		url_add(&url, "/");
	if (path) {
		url_add_path(&url, s3->prefix);
		url_add_path(&url, path);
	} else {
		url_add(&url, "?");
		url_add(&url, query);
	}
	http_begin(&request->http, method, &url);
	request->epoch = s3->epoch;
	if (s3->has_keys)
		sign(&request->http,
		     &(struct sign_request){ method, url.text, s3->region, time(NULL) + s3->skew,
					     s3->requester_pays },
		     &s3->keys);
	pthread_mutex_unlock(&s3->lock);
}

static bool is_google(const struct s3 *s3)
{
	return s3->endpoint && strstr(s3->endpoint, "storage.googleapis.com");
}

static void begin_fetch(struct web *web, struct web_request *request, enum http_method method,
			const struct fetch *fetch)
{
	struct s3 *s3 = (struct s3 *)web;

	s3_begin(s3, request, method, fetch->path, NULL);
	/*
	 * Google decompresses an object that is stored compressed, unless gzip is accepted.
	 * Elsewhere that would invite a proxy to compress one that is not.
	 */
	http_header(&request->http, "Accept-Encoding", is_google(s3) ? "gzip" : "identity");
	if (!fetch->describe && fetch->entry.tag_length)
		http_header(&request->http, "If-Match", "\"%.*s\"", (int)fetch->entry.tag_length,
			    fetch->entry.tag);
}

static void s3_close(struct source *source)
{
	free(source);
}

static int configure(struct s3 *s3, char why[AWS_WHY_MAX])
{
	int rc = profile_load(&s3->profile, why);
	const char *usual = is_google(s3) ? "auto" : SIGN_DEFAULT_REGION;
	const char *region = profile_region(&s3->profile) ?: usual;

	if (rc < 0)
		return rc;
	if (!sign_is_region(region)) {
		snprintf(why, AWS_WHY_MAX,
			 "'%.100s' is not the name of a region (check AWS_REGION)", region);
		return -EINVAL;
	}
	stpcpy(s3->region, region);
	s3->web.settings.ca_bundle = profile_ca_bundle(&s3->profile);
	return s3->anonymous ? 0 : s3_refresh_keys(s3, why);
}

static int s3_open(struct source **out, const char *address, const struct cs_definition *definition,
		   const struct source_tuning *tuning)
{
	const char *bucket = address + strlen("s3://"), *slash = url_path(address);
	struct s3 *s3 = malloc(sizeof(*s3));
	char why[AWS_WHY_MAX] = "out of memory";
	int rc = -ENOMEM;

	if (s3) {
		*s3 = (struct s3){
			.endpoint = cs_definition_get(definition, S3_KEY_ENDPOINT, NULL),
			.anonymous = cs_definition_get(definition, S3_KEY_UNSIGNED, NULL),
			.requester_pays =
				cs_definition_get(definition, S3_KEY_REQUESTER_PAYS, NULL),
			.lock = PTHREAD_MUTEX_INITIALIZER,
			.refresh_at = INFINITY,
		};
		web_init(&s3->web, address, tuning);
		s3->web.source.list = s3_list;
		s3->web.source.close = s3_close;
		s3->web.begin = begin_fetch;
		s3->web.explain = s3_explain;
		memcpy(s3->bucket, bucket, slash - bucket);
		if (*slash)
			stpcpy(stpcpy(s3->prefix, slash + 1), "/");
		rc = configure(s3, why);
	}
	if (rc < 0) {
		report("cannot open source '%s': %s", address, why);
		free(s3);
		return rc;
	}
	*out = &s3->web.source;
	return 0;
}

static const char *address_problem(const char *address)
{
	const char *bucket = address + strlen("s3://");
	const size_t length = strcspn(bucket, "/");

	if (length == 0 || length > S3_BUCKET_MAX || !isalnum((unsigned char)*bucket) ||
	    strspn(bucket, BUCKET_CHARACTERS) != length)
		return "write s3://BUCKET/PREFIX; a bucket's name has only letters, digits and '.-_'";
	return NULL;
}

/*
 * The endpoint is stored even if it came from AWS's own variables or profile. Otherwise a later
 * fill in another environment would ask AWS for a bucket of that name.
 */
static int choose_endpoint(char out[PATH_MAX], const char *given)
{
	const char *url = given;
	const char *problem;
	struct profile profile;
	char why[AWS_WHY_MAX];
	char *end;

	if (!url) {
		/* An error in the profile is reported when the source is opened. */
		profile_load(&profile, why);
		url = profile_endpoint(&profile, "s3");
	}
	if (!url)
		return 0;
	problem = url_problem(url);
	if (problem) {
		report("cannot use the S3 endpoint: %s", problem);
		return -EINVAL;
	}
	end = stpcpy(out, url);
	while (end[-1] == '/')
		*--end = '\0';
	return 1;
}

const struct source_kind s3_kind = {
	.name = "an s3:// source",
	.schemes = { "s3" },
	.address_problem = address_problem,
	.address_is_file = source_url_has_path,
	.manifest = SOURCE_MANIFEST_OPTIONAL,
	.options = { { .key = S3_KEY_ENDPOINT, .choose_value = choose_endpoint },
		     { .key = S3_KEY_UNSIGNED },
		     { .key = S3_KEY_REQUESTER_PAYS } },
	.remedy =
		"check the network and the endpoint, and give this environment the credentials that the fill had, such as AWS_PROFILE",
	.open = s3_open,
};
