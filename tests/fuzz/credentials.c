/* Takes each input both as a profile file and as the JSON of a credential_process. */
#include "tools/aws/credentials.h"

#include "tests/fuzz/fuzz.h"
#include "tools/util/text.h"

static void read_profile(const char *text, const char *kind)
{
	static struct profile profile;
	char *copy = strdup(text);
	const char *value;
	long found;

	profile.settings.length = 0;
	found = profile_parse(&profile.settings, copy, kind, "default");
	free(copy);
	value = profile_get(&profile, "aws_access_key_id");
	assert(found <= 1 && (found != 0 || profile.settings.length == 0));
	assert(!value || !strchr(value, '\n'));
}

static void read_json(const char *text)
{
	struct credentials keys = { .provider = "a test" };
	char why[AWS_WHY_MAX] = "";

	if (credentials_from_json(&keys, text, why) < 0) {
		assert(*why);
		return;
	}
	assert(*keys.id && *keys.secret);
	/* These go into headers. */
	assert(text_is_printable(keys.id) && text_is_printable(keys.token));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);

	read_profile(text, "");
	read_profile(text, "profile");
	read_json(text);
	free(text);
	return 0;
}
