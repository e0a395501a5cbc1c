/* The user's profile in ~/.aws/credentials and ~/.aws/config. */
#ifndef TOOLS_AWS_PROFILE_H
#define TOOLS_AWS_PROFILE_H

#include "cachestore/host/read/dataset.h"

#define AWS_WHY_MAX 256

/* Its settings. One that is nested under "s3 =" has a key like "s3.endpoint_url". */
struct profile {
	const char *name;
	struct cs_definition settings;
};

/* A missing file is no error, unless the profile was named and is in neither. */
int profile_load(struct profile *profile, char why[AWS_WHY_MAX]);
/* NULL if it is not set, or empty. */
const char *profile_get(const struct profile *profile, const char *key);

/* These look in the environment first. Each may be NULL. */
const char *profile_region(const struct profile *profile);
const char *profile_ca_bundle(const struct profile *profile);
/* `service` is "s3" or "sts". */
const char *profile_endpoint(const struct profile *profile, const char *service);

/*
 * Adds the settings of the section "[KIND NAME]", or of "[NAME]" if `kind` is empty. Changes
 * `text`. Returns 1 if there is such a section, or else 0; or the negated number of a bad line in
 * it.
 */
long profile_parse(struct cs_definition *settings, char *text, const char *kind, const char *name);

#endif
