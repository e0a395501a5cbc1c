/* Loads a profile from the AWS files, and looks up its settings as AWS's own tools do. */
#include "tools/aws/profile.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/util/file.h"
#include "tools/util/text.h"

#define FILE_MAX (4 << 20)
#define DEFAULT_PROFILE "default"

struct aws_file {
	const char *variable; /* which may give another path */
	const char *default_path;
};

static const struct aws_file credentials_file = {
	.variable = "AWS_SHARED_CREDENTIALS_FILE",
	.default_path = "~/.aws/credentials",
};

static const struct aws_file config_file = {
	.variable = "AWS_CONFIG_FILE",
	.default_path = "~/.aws/config",
};

/* Returns false if the file is in the home directory, and HOME is not set. */
static bool locate_file(char out[PATH_MAX], const struct aws_file *file)
{
	const char *path = text_getenv(file->variable);
	const char *home = text_getenv("HOME");

	if (!path)
		path = file->default_path;
	if (strncmp(path, "~/", strlen("~/")) != 0) {
		snprintf(out, PATH_MAX, "%s", path);
		return true;
	}
	if (!home)
		return false;
	snprintf(out, PATH_MAX, "%s%s", home, path + strlen("~"));
	return true;
}

/* Adds a section's settings. Returns 1, 0 if there is no such section or file, or an error. */
static int load_section(struct profile *profile, const struct aws_file *file, const char *kind,
			const char *name, char why[AWS_WHY_MAX])
{
	char path[PATH_MAX], *text;
	long result;
	int rc;

	if (!locate_file(path, file))
		return 0;
	rc = file_read(&text, path, FILE_MAX);
	if (rc == -ENOENT || rc == -ENOTDIR)
		return 0;
	if (rc < 0) {
		snprintf(why, AWS_WHY_MAX, "cannot read '%.160s': %s", path, strerror(-rc));
		return rc;
	}
	result = profile_parse(&profile->settings, text, kind, name);
	free(text);
	if (result < 0) {
		snprintf(why, AWS_WHY_MAX, "line %ld of '%.160s' is not 'name = value'", -result,
			 path);
		return -EINVAL;
	}
	return (int)result;
}

/*
 * Loads the profile's own sections. The first value of a key is the one that counts. The result is
 * negative on failure.
 */
static int load_profile_sections(struct profile *profile, char why[AWS_WHY_MAX])
{
	const char *name = profile->name;
	int in_credentials, in_config;

	in_credentials = load_section(profile, &credentials_file, "", name, why);
	if (in_credentials < 0)
		return in_credentials;
	in_config = load_section(profile, &config_file, "profile", name, why);
	if (in_config < 0)
		return in_config;
	/* The default profile need not exist, and the config file may call it just "[default]". */
	if (strcmp(name, DEFAULT_PROFILE) == 0)
		return load_section(profile, &config_file, "", name, why);
	if (in_credentials > 0 || in_config > 0)
		return 0;
	snprintf(why, AWS_WHY_MAX,
		 "there is no profile '%.100s' in the AWS files (check AWS_PROFILE)", name);
	return -ENOENT;
}

static const char *profile_name(void)
{
	const char *name = text_getenv("AWS_PROFILE");

	if (!name)
		name = text_getenv("AWS_DEFAULT_PROFILE");
	return name ? name : DEFAULT_PROFILE;
}

int profile_load(struct profile *profile, char why[AWS_WHY_MAX])
{
	const char *services;
	int rc;

	profile->name = profile_name();
	profile->settings.length = 0;
	rc = load_profile_sections(profile, why);
	if (rc < 0)
		return rc;
	/* A profile may keep its endpoints in a section of their own. */
	services = profile_get(profile, "services");
	if (services)
		rc = load_section(profile, &config_file, "services", services, why);
	return rc < 0 ? rc : 0;
}

const char *profile_get(const struct profile *profile, const char *key)
{
	const char *value = cs_definition_get(&profile->settings, key, NULL);

	return value && *value ? value : NULL;
}

const char *profile_region(const struct profile *profile)
{
	const char *region = text_getenv("AWS_REGION");

	if (!region)
		region = text_getenv("AWS_DEFAULT_REGION");
	if (!region)
		region = profile_get(profile, "region");
	return region;
}

const char *profile_ca_bundle(const struct profile *profile)
{
	const char *bundle = text_getenv("AWS_CA_BUNDLE");

	return bundle ? bundle : profile_get(profile, "ca_bundle");
}

const char *profile_endpoint(const struct profile *profile, const char *service)
{
	const bool is_s3 = strcmp(service, "s3") == 0;
	const char *url = text_getenv(is_s3 ? "AWS_ENDPOINT_URL_S3" : "AWS_ENDPOINT_URL_STS");

	if (!url)
		url = text_getenv("AWS_ENDPOINT_URL");
	if (!url)
		url = profile_get(profile, is_s3 ? "s3.endpoint_url" : "sts.endpoint_url");
	if (!url)
		url = profile_get(profile, "endpoint_url");
	return url;
}
