/*
 * Tries each provider of keys in turn: the environment, a web identity token, the profile, a
 * container's agent and an EC2 instance's metadata. The first one that is set up decides, so its
 * failure is an error, and is not hidden by the keys of the next.
 */
#include "tools/aws/credentials.h"

#include <errno.h>
#include <jansson.h>
#include <string.h>

#include "tools/util/file.h"
#include "tools/util/parse.h"
#include "tools/util/text.h"

#define PROCESS_OUTPUT_MAX (64 << 10)
#define PROCESS_SECONDS 120 /* a credential_process may wait for the user to sign in */

static int refuse(const struct credentials *keys, const char *problem, char why[AWS_WHY_MAX])
{
	snprintf(why, AWS_WHY_MAX, "the credentials from %s %s", keys->provider, problem);
	return -EINVAL;
}

/* Returns false if the text is too long, or could not go in a header. NULL is taken as empty. */
static bool copy_key(char *out, size_t size, const char *text)
{
	if (!text)
		text = "";
	if (strlen(text) >= size)
		return false;
	stpcpy(out, text);
	text_trim(out);
	return text_is_printable(out);
}

int credentials_set(struct credentials *out, const char *id, const char *secret, const char *token,
		    const char *expiry, char why[AWS_WHY_MAX])
{
	struct timespec expires = { 0 };

	out->expires = 0;
	if (!copy_key(out->id, sizeof(out->id), id) ||
	    !copy_key(out->secret, sizeof(out->secret), secret) ||
	    !copy_key(out->token, sizeof(out->token), token))
		return refuse(out, "are too long, or have a control character in them", why);
	if (*out->id == '\0' || *out->secret == '\0')
		return refuse(out, "lack the key's id or its secret", why);
	if (expiry && !parse_date(expiry, &expires))
		return refuse(out, "have an expiry that is not an ISO 8601 time", why);
	out->expires = expires.tv_sec;
	return 1;
}

/* Returns NULL if the object has no such string. */
static const char *json_field(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name));
}

int credentials_from_json(struct credentials *out, const char *json, char why[AWS_WHY_MAX])
{
	json_t *object = json ? json_loads(json, 0, NULL) : NULL;
	const char *token;
	int rc;

	if (!object)
		return refuse(out, "are not JSON", why);
	/* A credential_process uses the first name, and the services use the second. */
	token = json_field(object, "SessionToken");
	if (!token)
		token = json_field(object, "Token");
	rc = credentials_set(out, json_field(object, "AccessKeyId"),
			     json_field(object, "SecretAccessKey"), token,
			     json_field(object, "Expiration"), why);
	json_decref(object);
	return rc;
}

static int from_environment(struct credentials *out, char why[AWS_WHY_MAX])
{
	const char *id = text_getenv("AWS_ACCESS_KEY_ID");
	const char *secret = text_getenv("AWS_SECRET_ACCESS_KEY");

	out->provider = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
	if (!id && !secret)
		return 0;
	return credentials_set(out, id, secret, text_getenv("AWS_SESSION_TOKEN"), NULL, why);
}

static const char *explain_process_error(int rc)
{
	if (rc == -ECHILD)
		return "its exit status was not 0";
	if (rc == -EFBIG)
		return "it printed more than 64 KiB";
	return strerror(-rc);
}

static int from_process(struct credentials *out, const char *command, char why[AWS_WHY_MAX])
{
	char *json;
	int rc = file_read_command(&json, command, PROCESS_OUTPUT_MAX, PROCESS_SECONDS);

	out->provider = "credential_process";
	if (rc < 0) {
		snprintf(why, AWS_WHY_MAX, "the profile's credential_process failed: %s",
			 explain_process_error(rc));
		return rc;
	}
	rc = credentials_from_json(out, json, why);
	free(json);
	return rc;
}

static int from_profile(struct credentials *out, const struct profile *profile,
			char why[AWS_WHY_MAX])
{
	const char *id = profile_get(profile, "aws_access_key_id");
	const char *secret = profile_get(profile, "aws_secret_access_key");
	const char *token = profile_get(profile, "aws_session_token");
	const char *role = profile_get(profile, "role_arn");
	const char *token_file = profile_get(profile, "web_identity_token_file");
	const char *command = profile_get(profile, "credential_process");
	const bool uses_sso =
		profile_get(profile, "sso_session") || profile_get(profile, "sso_start_url");

	if (token_file)
		return credentials_from_web_identity(out, profile, token_file, role, why);
	out->provider = "the AWS profile";
	/* Beside a role, the profile's keys are only for assuming it, and not for reading data. */
	if ((id || secret) && !role)
		return credentials_set(out, id, secret, token, NULL, why);
	if (command)
		return from_process(out, command, why);
	if (!role && !uses_sso)
		return 0;
	snprintf(why, AWS_WHY_MAX,
		 "the profile '%.40s' needs SSO or a role (use another, with "
		 "'credential_process = aws configure export-credentials --profile %.40s')",
		 profile->name, profile->name);
	return -EOPNOTSUPP;
}

int credentials_find(struct credentials *out, char why[AWS_WHY_MAX])
{
	const char *token_file = text_getenv("AWS_WEB_IDENTITY_TOKEN_FILE");
	struct profile profile;
	int rc = from_environment(out, why);

	if (rc != 0)
		return rc;
	rc = profile_load(&profile, why);
	if (rc < 0)
		return rc;
	if (token_file)
		return credentials_from_web_identity(out, &profile, token_file,
						     text_getenv("AWS_ROLE_ARN"), why);
	rc = from_profile(out, &profile, why);
	if (rc != 0)
		return rc;
	rc = credentials_from_container(out, why);
	if (rc != 0)
		return rc;
	return credentials_from_instance(out, why);
}
