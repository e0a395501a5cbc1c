#include "tools/aws/profile.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/util/file.h"
#include "tools/util/text.h"

#define FILE_MAX (4 << 20)
#define KEY_MAX 128
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool names_section(char *header, const char *kind, const char *name)
{
	const size_t length = strlen(kind);

	header[strcspn(header, "]")] = '\0';
	text_trim(header);
	if (length > 0 &&
	    (strncmp(header, kind, length) != 0 || !isblank((unsigned char)header[length])))
		return false;
	header = text_trim(header + length);
	if (*header == '"' && strlen(header) > 1 && strchr(header, '\0')[-1] == '"')
		*(strchr(++header, '\0') - 1) = '\0';
	return strcmp(header, name) == 0;
}

/* A key without a value, such as "s3 =", under which deeper lines are nested. */
struct parent {
	char key[KEY_MAX]; /* empty if there is none */
	size_t depth;
};

static bool add_setting(struct cs_definition *settings, char *line, size_t depth,
			struct parent *parent)
{
	char *value = strpbrk(line, "=:"), key[2 * KEY_MAX];

	if (!value)
		return false;
	*value++ = '\0';
	if (*text_trim(line) == '\0' || strlen(line) >= KEY_MAX)
		return false;
	for (char *letter = line; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	text_trim(value);
	if (*parent->key && depth > parent->depth) {
		stpcpy(stpcpy(stpcpy(key, parent->key), "."), line);
		return *value == '\0' || cs_definition_add(settings, key, value) == 0;
	}
	stpcpy(parent->key, *value ? "" : line);
	parent->depth = depth;
	return *value == '\0' || cs_definition_add(settings, line, value) == 0;
}

long profile_parse(struct cs_definition *settings, char *text, const char *kind, const char *name)
{
	bool found = false, inside = false;
	struct parent parent = { "" };

	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);
	for (long number = 1; text; number++) {
		char *line = strsep(&text, "\n");
		const size_t depth = strspn(line, " \t");

		if (*text_trim(line) == '[') {
			inside = names_section(line + 1, kind, name);
			found |= inside;
			*parent.key = '\0';
		} else if (inside && !strchr("#;", *line) &&
			   !add_setting(settings, line, depth, &parent)) {
			return -number;
		}
	}
	return found;
}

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
