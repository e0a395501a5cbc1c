#include "tools/aws/credentials.h"

#include <errno.h>
#include <jansson.h>
#include <string.h>

#include "tools/util/file.h"
#include "tools/util/parse.h"
#include "tools/util/text.h"

#define PROCESS_OUTPUT_MAX (64 << 10)
#define PROCESS_SECONDS 120 /* it may wait for the user to sign in */

static bool copy_key(char *out, size_t size, const char *text)
{
	if (strlen(text) >= size)
		return false;
	stpcpy(out, text);
	return text_is_printable(text_trim(out));
}

int credentials_set(struct credentials *out, const char *id, const char *secret, const char *token,
		    const char *expiry, char why[AWS_WHY_MAX])
{
	struct timespec expires = { 0 };
	const char *problem = NULL;

	if (!copy_key(out->id, sizeof(out->id), id ?: "") ||
	    !copy_key(out->secret, sizeof(out->secret), secret ?: "") ||
	    !copy_key(out->token, sizeof(out->token), token ?: ""))
		problem = "are too long, or have a control character in them";
	else if (!*out->id || !*out->secret)
		problem = "lack the key's id or its secret";
	else if (expiry && !parse_date(expiry, &expires))
		problem = "have an expiry that is not an ISO 8601 time";
	out->expires = expires.tv_sec;
	if (problem)
		snprintf(why, AWS_WHY_MAX, "the credentials from %s %s", out->origin, problem);
	return problem ? -EINVAL : 1;
}

static const char *field(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name));
}

int credentials_from_json(struct credentials *out, const char *json, char why[AWS_WHY_MAX])
{
	json_t *object = json_loads(json ?: "", 0, NULL);
	int rc = -EINVAL;

	if (object)
		rc = credentials_set(out, field(object, "AccessKeyId"),
				     field(object, "SecretAccessKey"),
				     field(object, "SessionToken") ?: field(object, "Token"),
				     field(object, "Expiration"), why);
	else
		snprintf(why, AWS_WHY_MAX, "the credentials from %s are not JSON", out->origin);
	json_decref(object);
	return rc;
}

static int from_environment(struct credentials *out, char why[AWS_WHY_MAX])
{
	const char *id = text_variable("AWS_ACCESS_KEY_ID"),
		   *secret = text_variable("AWS_SECRET_ACCESS_KEY");

	out->origin = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
	if (!id && !secret)
		return 0;
	return credentials_set(out, id, secret, text_variable("AWS_SESSION_TOKEN"), NULL, why);
}

static int from_process(struct credentials *out, const char *command, char why[AWS_WHY_MAX])
{
	char *json;
	int rc = file_read_command(&json, command, PROCESS_OUTPUT_MAX, PROCESS_SECONDS);

	out->origin = "credential_process";
	if (rc < 0) {
		snprintf(why, AWS_WHY_MAX, "the profile's credential_process failed: %s",
			 rc == -ECHILD	? "its exit status was not 0"
			 : rc == -EFBIG ? "it printed more than 64 KiB"
					: strerror(-rc));
		return rc;
	}
	rc = credentials_from_json(out, json, why);
	free(json);
	return rc;
}

static int from_profile(struct credentials *out, const struct profile *profile,
			char why[AWS_WHY_MAX])
{
	const char *id = profile_get(profile, "aws_access_key_id"),
		   *role = profile_get(profile, "role_arn");
	const char *secret = profile_get(profile, "aws_secret_access_key");
	const char *token_file = profile_get(profile, "web_identity_token_file");
	const char *command = profile_get(profile, "credential_process");

	if (token_file)
		return credentials_from_web_identity(out, profile, token_file, role, why);
	out->origin = "the AWS profile";
	if ((id || secret) && !role)
		return credentials_set(out, id, secret, profile_get(profile, "aws_session_token"),
				       NULL, why);
	if (command)
		return from_process(out, command, why);
	if (!role && !profile_get(profile, "sso_session") && !profile_get(profile, "sso_start_url"))
		return 0;
	snprintf(
		why, AWS_WHY_MAX,
		"the profile '%.40s' needs SSO or a role (use another, with 'credential_process = aws "
		"configure export-credentials --profile %.40s')",
		profile->name, profile->name);
	return -EOPNOTSUPP;
}

int credentials_find(struct credentials *out, char why[AWS_WHY_MAX])
{
	const char *token_file = text_variable("AWS_WEB_IDENTITY_TOKEN_FILE");
	struct profile profile;
	int rc = from_environment(out, why) ?: profile_load(&profile, why);

	if (rc == 0 && token_file)
		rc = credentials_from_web_identity(out, &profile, token_file,
						   text_variable("AWS_ROLE_ARN"), why);
	if (rc == 0)
		rc = from_profile(out, &profile, why);
	if (rc == 0)
		rc = credentials_from_container(out, why);
	return rc == 0 ? credentials_from_instance(out, why) : rc;
}
