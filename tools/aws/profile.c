#include "tools/aws/profile.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/util/file.h"
#include "tools/util/text.h"

#define FILE_MAX (4 << 20)

struct aws_file {
	const char *variable, *usual;
};

static const struct aws_file credentials_file = { "AWS_SHARED_CREDENTIALS_FILE",
						  "~/.aws/credentials" };
static const struct aws_file config_file = { "AWS_CONFIG_FILE", "~/.aws/config" };

/* Returns as profile_parse(), but with an errno. */
static int load_section(struct profile *profile, struct aws_file file, const char *kind,
			const char *name, char why[AWS_WHY_MAX])
{
	const char *given = text_variable(file.variable) ?: file.usual;
	const bool at_home = strncmp(given, "~/", strlen("~/")) == 0;
	char path[PATH_MAX], *text;
	long found;
	int rc;

	if (at_home && !text_variable("HOME"))
		return 0;
	snprintf(path, sizeof(path), "%s%s", at_home ? text_variable("HOME") : "", given + at_home);
	rc = file_read(&text, path, FILE_MAX);
	if (rc == -ENOENT || rc == -ENOTDIR)
		return 0;
	if (rc < 0) {
		snprintf(why, AWS_WHY_MAX, "cannot read '%.160s': %s", path, strerror(-rc));
		return rc;
	}
	found = profile_parse(&profile->settings, text, kind, name);
	free(text);
	if (found >= 0)
		return (int)found;
	snprintf(why, AWS_WHY_MAX, "line %ld of '%.160s' is not 'name = value'", -found, path);
	return -EINVAL;
}

int profile_load(struct profile *profile, char why[AWS_WHY_MAX])
{
	const char *name = text_variable("AWS_PROFILE") ?: text_variable("AWS_DEFAULT_PROFILE") ?: "default";
	const bool is_default = strcmp(name, "default") == 0;
	const char *services;
	int rc, found;

	profile->name = name;
	profile->settings.length = 0;
	/* The first value of a key is the one that counts. */
	found = rc = load_section(profile, credentials_file, "", name, why);
	if (rc >= 0)
		found |= rc = load_section(profile, config_file, "profile", name, why);
	if (rc >= 0 && is_default)
		rc = load_section(profile, config_file, "", name, why);
	if (rc >= 0 && (services = profile_get(profile, "services")))
		rc = load_section(profile, config_file, "services", services, why);
	if (rc < 0 || found || is_default)
		return rc < 0 ? rc : 0;
	snprintf(why, AWS_WHY_MAX,
		 "there is no profile '%.100s' in the AWS files (check AWS_PROFILE)", name);
	return -ENOENT;
}

const char *profile_get(const struct profile *profile, const char *key)
{
	const char *value = cs_definition_get(&profile->settings, key, NULL);

	return value && *value ? value : NULL;
}

const char *profile_region(const struct profile *profile)
{
	const char *region = text_variable("AWS_REGION") ?: text_variable("AWS_DEFAULT_REGION");

	return region ?: profile_get(profile, "region");
}

const char *profile_ca_bundle(const struct profile *profile)
{
	return text_variable("AWS_CA_BUNDLE") ?: profile_get(profile, "ca_bundle");
}

const char *profile_endpoint(const struct profile *profile, const char *service)
{
	const bool s3 = strcmp(service, "s3") == 0;

	return text_variable(s3 ? "AWS_ENDPOINT_URL_S3" : "AWS_ENDPOINT_URL_STS")
		       ?: text_variable("AWS_ENDPOINT_URL")
		       ?: profile_get(profile, s3 ? "s3.endpoint_url" : "sts.endpoint_url")
		       ?: profile_get(profile, "endpoint_url");
}
