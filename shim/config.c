#include "shim/config.h"

#include <string.h>
#include <unistd.h>

#include "shim/log.h"
#include "shim/sys.h"

extern const char larder_is_this_program __attribute__((weak, visibility("default")));

struct config config;

/* Not getenv(): bash has its own, which does not work this early. */
static const char *variable(const char *name)
{
	size_t length = strlen(name);

	for (char **item = environ; *item; item++)
		if (strncmp(*item, name, length) == 0 && (*item)[length] == '=')
			return (*item)[length + 1] ? *item + length + 1 : NULL;
	return NULL;
}

/* The place of the variable's value in `words`, which ends with NULL. The first is the default. */
static int choice(const char *name, const char *const *words)
{
	const char *value = variable(name);

	for (int i = 0; value && words[i]; i++)
		if (strcasecmp(value, words[i]) == 0)
			return i;
	if (value)
		log_warn("ignoring %s='%s': expected a value like '%s'", name, value, words[1]);
	return 0;
}

static bool is_on(const char *name)
{
	static const char *const words[] = { "0",    "1",   "no", "yes", "false",
					     "true", "off", "on", NULL };

	return choice(name, words) % 2;
}

/* Made absolute now, since the program may change its directory. */
static bool read_path(char *out, size_t size, const char *name)
{
	const char *value = variable(name);
	long length = !value || *value == '/' ? 0 : SYS(getcwd, out, size);

	if (!value)
		return false;
	if (length < 0 || length + strlen(value) >= size) {
		*out = '\0';
		log_warn("ignoring %s='%s': the path is too long", name, value);
		return false;
	}
	if (length > 0)
		out[length - 1] = '/';
	stpcpy(out + length, value);
	return true;
}

static bool find_cache(void)
{
	config.is_default_cache = !variable("LARDER_CACHE");
	if (!config.is_default_cache)
		return read_path(config.cache, sizeof(config.cache), "LARDER_CACHE");
	if (cs_cache_default(config.cache) == 0)
		return true;
	log_warn("not using the default cache '%s': it belongs to another user (set LARDER_CACHE)",
		 config.cache);
	return false;
}

void config_load(void)
{
	static const char *const levels[] = { "warn", "debug", "off", NULL };

	if (&larder_is_this_program)
		return;
	read_path(config.log_file, sizeof(config.log_file), "LARDER_LOG_FILE");
	config.log = choice("LARDER_LOG", levels);
	if (is_on("LARDER_DISABLE"))
		return;
	config.verify = is_on("LARDER_VERIFY");
	config.immutable = is_on("LARDER_IMMUTABLE");
	config.enabled = find_cache();
}
