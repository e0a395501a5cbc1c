#include "shim/base/config.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/base/sys.h"
#include "cachestore/host/base/units.h"
#include "cachestore/host/read/pin.h"
#include "cachestore/host/runtime/miss_protocol.h"
#include "cachestore/host/runtime/prefixes.h"
#include "shim/base/log.h"

extern const char larder_is_this_program __attribute__((weak, visibility("default")));

struct config config;

/* Not getenv(): bash has its own, which does not work this early. */
static const char *get_variable(const char *name)
{
	size_t length = strlen(name);

	for (char **item = environ; *item; item++)
		if (strncmp(*item, name, length) == 0 && (*item)[length] == '=')
			return (*item)[length + 1] ? *item + length + 1 : NULL;
	return NULL;
}

/* The place of the variable's value in `words`, which ends with NULL. The first is the default. */
static int read_choice(const char *name, const char *const *words)
{
	const char *value = get_variable(name);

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

	return read_choice(name, words) % 2;
}

/* Takes `length` bytes of a variable's value. Made absolute now, since the program may move. */
static bool read_path(char *out, size_t size, const char *name, const char *value, size_t length)
{
	const long start = *value == '/' ? 0 : SYS(getcwd, out, size);

	if (start < 0 || start + length >= size) {
		*out = '\0';
		log_warn("ignoring %s='%s': the path is too long", name, value);
		return false;
	}
	if (start > 0)
		out[start - 1] = '/';
	*(char *)mempcpy(out + start, value, length) = '\0';
	return true;
}

static bool read_drives(const char *list)
{
	char dir[CS_CACHE_PATH_MAX];

	for (size_t length; *(list += strspn(list, CS_DRIVE_SEPARATOR)); list += length) {
		length = strcspn(list, CS_DRIVE_SEPARATOR);
		if (!read_path(dir, sizeof(dir), "LARDER_CACHE", list, length))
			return false;
		if (cs_cache_add_drive(&config.cache, dir) < 0) {
			log_warn("ignoring LARDER_CACHE: it names more than %d drives",
				 CS_DRIVES_MAX);
			return false;
		}
	}
	cs_cache_find_home(&config.cache);
	return config.cache.drive_count > 0;
}

static bool find_cache(void)
{
	const char *list = get_variable("LARDER_CACHE");

	config.is_default_cache = !list;
	if (list)
		return read_drives(list);
	config.cache.drive_count = 1;
	if (cs_cache_default(config.cache.dir) == 0) {
		cs_cache_find_home(&config.cache);
		return true;
	}
	log_warn("not using the default cache '%s': it belongs to another user (set LARDER_CACHE)",
		 config.cache.dir);
	return false;
}

static unsigned read_seconds(const char *name, unsigned fallback)
{
	const char *value = get_variable(name);
	const size_t digits = value ? strspn(value, "0123456789") : 0;
	const unsigned long seconds =
		digits > 0 && digits < 7 && !value[digits] ? strtoul(value, NULL, 10) : 0;

	if (seconds >= 1 && seconds <= CS_MISS_TIMEOUT_MAX)
		return seconds;
	if (value)
		log_warn("ignoring %s='%s': expected a whole number from 1 to %d", name, value,
			 CS_MISS_TIMEOUT_MAX);
	return fallback;
}

static bool is_size_limit(const char *value)
{
	double bytes;

	return strcmp(value, "none") == 0 || cs_parse_size(value, &bytes);
}

static bool is_min_free(const char *value)
{
	double percent;

	return is_size_limit(value) || cs_parse_percent(value, &percent);
}

static bool is_rate(const char *value)
{
	double bytes;

	return cs_parse_size(value, &bytes) && bytes >= 1;
}

static bool is_timeout(const char *value)
{
	double seconds;
	const char *rest = cs_parse_decimal(value, &seconds);

	return rest && *rest == '\0' && seconds >= CS_TIMEOUT_MIN && seconds <= CS_MISS_TIMEOUT_MAX;
}

/* The agent reads these, and takes the default for a bad one. But it has nobody to tell. */
static void check_agents_variables(void)
{
	static const struct {
		const char *name;
		bool (*is_valid)(const char *value);
		const char *expected;
	} checks[] = {
		{ "LARDER_CACHE_SIZE", is_size_limit, "a size such as 500G" },
		{ "LARDER_MIN_FREE", is_min_free, "a size such as 50G, or a percentage" },
		{ "LARDER_MAX_RATE", is_rate, "a size such as 200M" },
		{ "LARDER_TIMEOUT", is_timeout, "a number of seconds" },
		{ "LARDER_PEER_TIMEOUT", is_timeout, "a number of seconds" },
	};

	for (size_t i = 0; i < sizeof(checks) / sizeof(*checks); i++) {
		const char *value = get_variable(checks[i].name);

		if (value && !checks[i].is_valid(value))
			log_warn("ignoring %s='%s': expected %s", checks[i].name, value,
				 checks[i].expected);
	}
}

/* A copy, since some programs write their title over the environment. */
static const char *copy_value(const char *value)
{
	char *copy = value && *value ? sys_allocate(strlen(value) + 1) : NULL;

	if (copy)
		stpcpy(copy, value);
	return copy ?: value ?: "";
}

void config_load(void)
{
	static const char *const levels[] = { "warn", "debug", "off", NULL };
	static const char *const on_miss[] = { "fetch", "error", NULL };
	const char *log_file = get_variable("LARDER_LOG_FILE");

	if (&larder_is_this_program)
		return;
	if (log_file)
		read_path(config.log_file, sizeof(config.log_file), "LARDER_LOG_FILE", log_file,
			  strlen(log_file));
	config.log = read_choice("LARDER_LOG", levels);
	if (is_on("LARDER_DISABLE"))
		return;
	config.verify = is_on("LARDER_VERIFY");
	config.immutable = is_on("LARDER_IMMUTABLE");
	config.misses_fail = read_choice("LARDER_ON_MISS", on_miss);
	config.miss_timeout = read_seconds("LARDER_MISS_TIMEOUT", CS_MISS_TIMEOUT);
	check_agents_variables();
	config.pins = copy_value(get_variable(CS_PIN_VARIABLE));
	config.mapped = copy_value(
		cs_prefixes_of(get_variable(CS_PREFIXES_VARIABLE), get_variable("LARDER_CACHE")));
	if (get_variable(CS_JOB_STATS_VARIABLE))
		config.job_stats = cs_job_stats_open(get_variable(CS_JOB_STATS_VARIABLE));
	config.enabled = find_cache();
}
