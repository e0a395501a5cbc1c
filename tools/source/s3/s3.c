/* Opens an s3://BUCKET/PREFIX address, with the region and the keys that AWS's tools would use. */
#include "tools/source/s3/s3.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/source/common/kind.h"
#include "tools/util/report.h"

#define BUCKET_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

static void parse_address(struct s3 *s3, const char *address)
{
	const char *bucket = address + strlen("s3://");
	const char *slash = url_path(address);

	snprintf(s3->bucket, sizeof(s3->bucket), "%.*s", (int)(slash - bucket), bucket);
	if (*slash)
		snprintf(s3->prefix, sizeof(s3->prefix), "%s/", slash + 1);
}

/* The region is only a first guess. If it is wrong, s3_errors.c takes it from the refusal. */
static int choose_region(struct s3 *s3, char why[AWS_WHY_MAX])
{
	const char *region = profile_region(&s3->profile);

	if (!region)
		region = s3_is_google(s3) ? "auto" : SIGN_DEFAULT_REGION;
	if (!sign_is_region(region)) {
		snprintf(why, AWS_WHY_MAX,
			 "'%.100s' is not the name of a region (check AWS_REGION)", region);
		return -EINVAL;
	}
	stpcpy(s3->region, region);
	return 0;
}

static int load_aws_settings(struct s3 *s3, char why[AWS_WHY_MAX])
{
	int rc = profile_load(&s3->profile, why);

	if (rc < 0)
		return rc;
	rc = choose_region(s3, why);
	if (rc < 0)
		return rc;
	s3->web.settings.ca_bundle = profile_ca_bundle(&s3->profile);
	if (s3->anonymous)
		return 0;
	return s3_refresh_keys(s3, why);
}

static int s3_open(struct source **out, const char *address, const struct cs_definition *definition,
		   const struct source_tuning *tuning)
{
	struct s3 *s3 = malloc(sizeof(*s3));
	char why[AWS_WHY_MAX] = "";
	int rc;

	if (!s3) {
		report("cannot open source '%s': out of memory", address);
		return -ENOMEM;
	}
	*s3 = (struct s3){
		.endpoint = cs_definition_get(definition, SOURCE_KEY_ENDPOINT, NULL),
		.anonymous = cs_definition_get(definition, S3_KEY_UNSIGNED, NULL) != NULL,
		.requester_pays =
			cs_definition_get(definition, S3_KEY_REQUESTER_PAYS, NULL) != NULL,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.refresh_at = INFINITY,
	};
	web_init(&s3->web, address, tuning);
	s3->web.source.list = s3_list;
	s3->web.begin = s3_begin_fetch;
	s3->web.explain = s3_explain;
	parse_address(s3, address);

	rc = load_aws_settings(s3, why);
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
	.options = { { .key = SOURCE_KEY_ENDPOINT, .choose_value = choose_endpoint },
		     { .key = S3_KEY_UNSIGNED },
		     { .key = S3_KEY_REQUESTER_PAYS } },
	.remedy =
		"check the network and the endpoint, and give this environment the credentials that the fill had, such as AWS_PROFILE",
	.open = s3_open,
};
