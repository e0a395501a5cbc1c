/* Reads the user's profile from ~/.aws/credentials and ~/.aws/config. */
#ifndef TOOLS_AWS_PROFILE_H
#define TOOLS_AWS_PROFILE_H

#include "cachestore/host/read/dataset.h"

#define AWS_WHY_MAX 256

/* A setting that is nested under "s3 =" has a key such as "s3.endpoint_url". */
struct profile {
	const char *name;
	struct cs_definition settings; /* used only as a list of keys and values */
};

/*
 * Loads the profile that AWS_PROFILE names, or the default one. Returns 0, or a negative errno with
 * the reason in `why`. A missing file is no error, but a named profile must be in one of the two.
 * There is nothing to release.
 */
int profile_load(struct profile *profile, char why[AWS_WHY_MAX]);
/* Returns a setting's value, which the profile owns, or NULL if it is unset or empty. */
const char *profile_get(const struct profile *profile, const char *key);

/* These look in the environment and then in the profile, and return NULL if neither has a value. */
const char *profile_region(const struct profile *profile);
const char *profile_ca_bundle(const struct profile *profile);
/* `service` is "s3" or "sts". */
const char *profile_endpoint(const struct profile *profile, const char *service);

/*
 * Adds to `settings` those of the section "[KIND NAME]", or of "[NAME]" if `kind` is empty, and
 * changes `text` as it goes. Returns 1 if there is such a section, and 0 if not. If the section has
 * a bad line, it returns minus that line's number. This is in profile_parse.c.
 */
long profile_parse(struct cs_definition *settings, char *text, const char *kind, const char *name);

#endif
