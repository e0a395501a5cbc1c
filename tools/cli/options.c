#include "tools/cli/options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "cachestore/miss.h"
#include "cachestore/space.h"
#include "tools/util/parse.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

#define SCOPE_ALL (~0U)
#define FIRST_ID 256 /* getopt's values for options, clear of the characters that it returns */

enum option_kind {
	KIND_SWITCH,
	KIND_TEXT,
	KIND_LIST,
	KIND_INTEGER,
	KIND_REAL,
	KIND_SIZE,
	KIND_LIMIT, /* a size, or OPTION_NONE */
	KIND_FLOOR, /* a size, a percentage, or OPTION_NONE */
	KIND_DURATION,
	KIND_CHOICE
};

static const struct option_spec {
	const char *name;
	unsigned scope;
	enum option_kind kind;
	const char *argument; /* for a choice, the words, the first being the default */
	const char *help;
	double initial, least, most;
	bool flag_only; /* it shapes one command's output, so a variable would surprise scripts */
} specs[OPTION_COUNT] = {
	/* clang-format off */
	[OPTION_CACHE] = { "cache", SCOPE_ALL, KIND_TEXT, "DIR",
		"on a local disk, or DIR:DIR (default /var/tmp/larder-$UID)" },
	[OPTION_INCLUDE] = { "include", SCOPE_FILL, KIND_LIST, "GLOB",
		"take only what matches; may be repeated" },
	[OPTION_EXCLUDE] = { "exclude", SCOPE_FILL, KIND_LIST, "GLOB",
		"leave out what matches; may be repeated" },
	[OPTION_MANIFEST] = { "manifest", SCOPE_FILL, KIND_TEXT, "FILE",
		"take the names from FILE, and do not list the source" },
	[OPTION_UNPACK] = { "unpack", SCOPE_FILL, KIND_LIST, "GLOB",
		"show the members of matching archives; may be repeated" },
	[OPTION_ENDPOINT_URL] = { "endpoint-url", SCOPE_FILL, KIND_TEXT, "URL",
		"the server of an S3 store other than AWS" },
	[OPTION_NO_SIGN_REQUEST] = { "no-sign-request", SCOPE_FILL, KIND_SWITCH, NULL,
		"read a public bucket, without credentials" },
	[OPTION_REQUESTER_PAYS] = { "requester-pays", SCOPE_FILL, KIND_SWITCH, NULL,
		"agree to pay for requests, where the bucket asks for that" },
	[OPTION_FOLLOW_LINKS] = { "follow-links", SCOPE_FILL, KIND_SWITCH, NULL,
		"store the targets of symbolic links in their place" },
	[OPTION_IMMUTABLE] = { "immutable", SCOPE_FILL | SCOPE_JOB, KIND_SWITCH, NULL,
		"in place, never ask the source for a name that is not listed" },
	[OPTION_MAX_SIZE] = { "max-size", SCOPE_FILL, KIND_LIMIT, "SIZE",
		"the most that the dataset may take of the disk, or 'none'" },
	[OPTION_CACHE_SIZE] = { "cache-size", SCOPE_FILL | SCOPE_GC | SCOPE_JOB | SCOPE_AGENT, KIND_LIMIT, "SIZE",
		"the most that the whole cache may take, or 'none'" },
	[OPTION_MIN_FREE] = { "min-free", SCOPE_FILL | SCOPE_GC | SCOPE_JOB | SCOPE_AGENT, KIND_FLOOR, "SIZE",
		"what to leave free, as 50G or 5% (a fill's default)" },
	[OPTION_SHARE] = { "share", SCOPE_FILL, KIND_TEXT, "GROUP",
		"let that group read the dataset, or 'none'" },
	[OPTION_REQUIRE_COMPLETE] = { "require-complete", SCOPE_FILL, KIND_SWITCH, NULL,
		"fail unless every file is cached in the end" },
	[OPTION_ORDER] = { "order", SCOPE_FILL, KIND_TEXT, "FILE",
		"fetch first the paths in FILE, which the job will read next" },
	[OPTION_FOLLOW] = { "follow", SCOPE_FILL, KIND_SWITCH, NULL,
		"with --order, stay a window ahead of the running job" },
	[OPTION_WINDOW] = { "window", SCOPE_FILL, KIND_SIZE, "SIZE",
		"with --follow, how far ahead at most (default 4G)", 0x1p32, 0x1p16 },
	[OPTION_INDEX_ONLY] = { "index-only", SCOPE_FILL, KIND_SWITCH, NULL,
		"list the source, and fetch nothing" },
	[OPTION_NO_LIST] = { "no-list", SCOPE_FILL, KIND_SWITCH, NULL,
		"fetch what is missing, without listing again" },
	[OPTION_FORCE] = { "force", SCOPE_FILL, KIND_SWITCH, NULL,
		"accept a source that is empty, halved or a different one" },
	[OPTION_JOBS] = { "jobs", SCOPE_FILL, KIND_INTEGER, "N",
		"requests in flight (default: it finds the best number)", 0, 1, 4096 },
	[OPTION_MAX_RATE] = { "max-rate", SCOPE_FILL | SCOPE_JOB | SCOPE_AGENT, KIND_SIZE, "SIZE",
		"fetch at most SIZE a second, such as 200M", 0, 1 },
	[OPTION_TIMEOUT] = { "timeout", SCOPE_FILL | SCOPE_AGENT, KIND_REAL, "SECONDS",
		"how long a connection may stay silent (default 30)", 30, 0.01, 86400 },
	[OPTION_RETRIES] = { "retries", SCOPE_FILL, KIND_INTEGER, "N",
		"further attempts after a passing error (default 10)", 10, 0, 1000 },
	[OPTION_IO] = { "io", SCOPE_FILL, KIND_CHOICE, "auto|uring|threads",
		"how to read a directory (default: io_uring where allowed)" },
	[OPTION_PROGRESS_INTERVAL] = { "progress-interval", SCOPE_FILL, KIND_REAL, "SECONDS",
		"time between progress lines in a log (default 10)", 10, 0.01, 86400 },
	[OPTION_QUIET] = { "quiet", SCOPE_FILL, KIND_SWITCH, NULL,
		"show no progress and no summary line" },
	[OPTION_VERIFY] = { "verify", SCOPE_FILL | SCOPE_JOB, KIND_SWITCH, NULL,
		"check cached files against their checksums" },
	[OPTION_ON_MISS] = { "on-miss", SCOPE_JOB, KIND_CHOICE, "fetch|error",
		"what to do about a file that is not cached (default fetch)" },
	[OPTION_MISS_TIMEOUT] = { "miss-timeout", SCOPE_JOB | SCOPE_AGENT, KIND_INTEGER, "SECONDS",
		"a miss's patience with a source that is down (default 60)",
		CS_MISS_TIMEOUT, 1, CS_MISS_TIMEOUT_MAX },
	[OPTION_PIN] = { "pin", SCOPE_RUN, KIND_SWITCH, NULL,
		"keep the job on the present snapshots, through any refill" },
	[OPTION_IDLE] = { "idle", SCOPE_GC, KIND_DURATION, "DURATION",
		"evict the datasets unused for that long, such as 12h or 0" },
	[OPTION_LOG] = { "log", SCOPE_JOB, KIND_CHOICE, "warn|debug|off",
		"what the shim reports; debug is every decision" },
	[OPTION_LOG_FILE] = { "log-file", SCOPE_JOB, KIND_TEXT, "FILE",
		"append the shim's reports to FILE rather than stderr" },
	[OPTION_PLAIN] = { "plain", SCOPE_ENV, KIND_SWITCH, NULL,
		"print NAME=value lines, with no quoting", .flag_only = true },
	[OPTION_JSON] = { "json", SCOPE_FILL | SCOPE_ENV | SCOPE_REPORT, KIND_SWITCH, NULL,
		"print the result as JSON", .flag_only = true },
	[OPTION_HELP] = { "help", SCOPE_ALL, KIND_SWITCH, NULL,
		"show this text", .flag_only = true },
	/* clang-format on */
};

const char *option_name(enum option_id id)
{
	return specs[id].name;
}

bool option_in_scope(enum option_id id, unsigned scope)
{
	return specs[id].scope & scope;
}

char *option_variable(char out[OPTION_VARIABLE_MAX], enum option_id id)
{
	snprintf(out, OPTION_VARIABLE_MAX, "LARDER_%s", specs[id].name);
	for (char *p = out; *p; p++)
		*p = (char)(*p == '-' ? '_' : toupper(*p));
	return out;
}

/* The place of `word` among the words of "a|b|c", or -1. */
static int find_word(const char *words, const char *word)
{
	for (int place = 0;; place++) {
		size_t length = strcspn(words, "|");

		if (length == strlen(word) && strncasecmp(words, word, length) == 0)
			return place;
		if (words[length] == '\0')
			return -1;
		words += length + 1;
	}
}

static bool add_item(struct option_value *value, const char *text, size_t length)
{
	size_t count = 0;
	char **items;

	while (value->items && value->items[count])
		count++;
	items = reallocarray(value->items, count + 2, sizeof(*items));
	if (items) {
		value->items = items;
		items[count] = strndup(text, length);
		items[count + 1] = NULL;
	}
	if (!items || !items[count])
		report("out of memory");
	return items && items[count];
}

static bool set_number(struct option_value *value, const struct option_spec *spec,
		       const char *origin)
{
	const char *text = value->text;
	bool whole = spec->kind == KIND_INTEGER;
	char *end;

	value->number = strtod(text, &end);
	if (text[strspn(text, whole ? "0123456789" : "0123456789.")] == '\0' && *end == '\0' &&
	    value->number >= spec->least && value->number <= spec->most)
		return true;
	report("bad value '%s' for %s: expected a %snumber from %g to %g", text, origin,
	       whole ? "whole " : "", spec->least, spec->most);
	return false;
}

static bool set_size(struct option_value *value, const struct option_spec *spec, const char *origin)
{
	if (parse_size(value->text, &value->number) && value->number >= spec->least &&
	    value->number < (double)INT64_MAX)
		return true;
	if (spec->least > 1 && value->number > 0 && value->number < spec->least) {
		report("bad value '%s' for %s: expected at least %s (a bare number is bytes)",
		       value->text, origin, text_size(spec->least).text);
		return false;
	}
	report("bad value '%s' for %s: expected a size such as 4096, 200M, 1.5GiB or 500GB",
	       value->text, origin);
	return false;
}

static bool set_floor(struct option_value *value, const struct option_spec *spec,
		      const char *origin)
{
	const char *text = value->text;
	char *end;

	if (!strchr(text, '%'))
		return set_size(value, spec, origin);
	value->number = strtod(text, &end);
	if (end > text && end == text + strspn(text, "0123456789.") && strcmp(end, "%") == 0 &&
	    value->number <= 100)
		return true;
	report("bad value '%s' for %s: expected a size, or a percentage up to 100%%", text, origin);
	return false;
}

static bool set_duration(struct option_value *value, const char *origin)
{
	if (parse_duration(value->text, &value->number))
		return true;
	report("bad value '%s' for %s: expected a duration such as 90s, 30m, 12h or 7d",
	       value->text, origin);
	return false;
}

static bool set_word(struct option_value *value, const char *words, const char *origin)
{
	value->number = find_word(words, value->text);
	if (value->number < 0)
		report("bad value '%s' for %s: expected one of %s", value->text, origin, words);
	return value->number >= 0;
}

/* `origin` is the flag or variable, for messages. */
static bool set_value(struct options *options, enum option_id id, const char *text,
		      const char *origin)
{
	struct option_value *value = &options->values[id];
	const struct option_spec *spec = &specs[id];

	value->text = text;
	if (*text == '\0') {
		report("%s needs a value", origin);
		return false;
	}
	switch (spec->kind) {
	case KIND_SWITCH:
		if (!set_word(value, "0|1|no|yes|false|true|off|on", origin))
			return false;
		value->number = (int)value->number % 2;
		return true;
	case KIND_CHOICE:
		return set_word(value, spec->argument, origin);
	case KIND_INTEGER:
	case KIND_REAL:
		return set_number(value, spec, origin);
	case KIND_SIZE:
		return set_size(value, spec, origin);
	case KIND_LIMIT:
		value->number = (double)CS_UNLIMITED;
		return strcmp(text, OPTION_NONE) == 0 || set_size(value, spec, origin);
	case KIND_FLOOR:
		/* Left out of the definition, it would be the default. */
		if (strcmp(text, OPTION_NONE) == 0)
			value->text = "0";
		return set_floor(value, spec, origin);
	case KIND_DURATION:
		return set_duration(value, origin);
	case KIND_LIST:
		return add_item(value, text, strlen(text));
	default:
		return true;
	}
}

/* A list in a variable has an item on each line. */
static bool set_from_variable(struct options *options, enum option_id id)
{
	struct option_value *value = &options->values[id];
	char variable[OPTION_VARIABLE_MAX];
	const char *text = text_variable(option_variable(variable, id));

	if (!text)
		return true;
	if (specs[id].kind != KIND_LIST)
		return set_value(options, id, text, variable);
	value->text = text;
	for (size_t length; *(text += strspn(text, "\r\n")); text += length)
		if (!add_item(value, text, length = strcspn(text, "\r\n")))
			return false;
	return true;
}

static bool parse_flags(struct options *options, unsigned scope, int argc, char **argv)
{
	struct option flags[OPTION_COUNT + 1] = { 0 }, *flag = flags;
	/* The first operand of `run` starts a command, whose flags are its own. */
	const char *letters = scope & SCOPE_RUN ? "+:h" : ":h";
	char origin[OPTION_VARIABLE_MAX];

	for (int id = 0; id < OPTION_COUNT; id++)
		if (option_in_scope(id, scope))
			*flag++ =
				(struct option){ specs[id].name,
						 specs[id].kind == KIND_SWITCH ? optional_argument
									       : required_argument,
						 NULL, FIRST_ID + id };
	optind = 0;
	for (int found; (found = getopt_long(argc, argv, letters, flags, NULL)) != -1;) {
		int id = found == 'h' ? OPTION_HELP : found - FIRST_ID;

		if (found == ':')
			report("%s needs a value", argv[optind - 1]);
		else if (found == '?' && optopt)
			report("unknown option '-%c' (see 'larder %s --help')", optopt, argv[0]);
		else if (found == '?')
			report("unknown option '%s' (see 'larder %s --help')", argv[optind - 1],
			       argv[0]);
		if (id < 0)
			return false;
		snprintf(origin, sizeof(origin), "--%s", specs[id].name);
		if (!set_value(options, id, optarg ? optarg : "1", origin))
			return false;
	}
	options->operands = argv + optind;
	options->operand_count = argc - optind;
	return true;
}

bool options_parse(struct options *options, unsigned scope, int argc, char **argv)
{
	*options = (struct options){ 0 };
	for (int id = 0; id < OPTION_COUNT; id++)
		options->values[id].number = specs[id].initial;
	if (!parse_flags(options, scope, argc, argv))
		return false;
	for (int id = 0; id < OPTION_COUNT && !option_is_on(options, OPTION_HELP); id++) {
		if (!option_in_scope(id, scope) || specs[id].flag_only ||
		    options->values[id].text || set_from_variable(options, id))
			continue;
		if (scope != SCOPE_AGENT)
			return false;
		options->values[id] = (struct option_value){ .number = specs[id].initial };
	}
	return true;
}

void options_release(struct options *options)
{
	for (int id = 0; id < OPTION_COUNT; id++) {
		for (char **item = options->values[id].items; item && *item; item++)
			free(*item);
		free(options->values[id].items);
	}
}

void options_print_help(FILE *stream, unsigned scope)
{
	const int column = 20;

	for (const struct option_spec *spec = specs; spec < specs + OPTION_COUNT; spec++) {
		int width;

		if (!(spec->scope & scope))
			continue;
		width = fprintf(stream, "  --%s%s%s", spec->name, spec->argument ? " " : "",
				spec->argument ? spec->argument : "");
		if (width >= column - 1) {
			fputc('\n', stream);
			width = 0;
		}
		fprintf(stream, "%*s%s\n", column - width, "", spec->help);
	}
}

int64_t options_cache_size(const struct options *options)
{
	const struct option_value *value = &options->values[OPTION_CACHE_SIZE];

	if (!value->text)
		return -1;
	return value->number < (double)CS_UNLIMITED ? (int64_t)value->number : CS_UNLIMITED;
}

int options_add_limit(const struct options *options, enum option_id id,
		      struct cs_definition *definition)
{
	const struct option_value *value = &options->values[id];
	char text[32];

	if (!value->text || strcmp(value->text, OPTION_NONE) == 0)
		return 0;
	snprintf(text, sizeof(text), strchr(value->text, '%') ? "%g%%" : "%.0f", value->number);
	return cs_definition_add(definition, specs[id].name, text);
}
