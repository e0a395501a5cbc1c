#include "tools/options/options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "cachestore/host/base/units.h"
#include "tools/options/option_rules.h"
#include "tools/options/option_table.h"
#include "tools/util/parse.h"
#include "tools/util/report.h"
#include "tools/util/suggest.h"
#include "tools/util/text.h"

#define SWITCH_WORDS "0|1|no|yes|false|true|off|on"
#define FIRST_ID 256 /* getopt's values for options, clear of the characters that it returns */

const char *option_name(enum option_id id)
{
	return option_specs[id].name;
}

bool option_is_flagged(const struct options *options, enum option_id id)
{
	return options->values[id].is_flag &&
	       (option_specs[id].kind != KIND_SWITCH || option_is_on(options, id));
}

bool option_in_scope(enum option_id id, unsigned scope)
{
	return option_specs[id].scope & scope;
}

char *option_variable(char out[OPTION_VARIABLE_MAX], enum option_id id)
{
	snprintf(out, OPTION_VARIABLE_MAX, "LARDER_%s", option_specs[id].name);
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
	    value->number >= spec->min && value->number <= spec->max)
		return true;
	report("bad value '%s' for %s: expected a %snumber from %g to %g", text, origin,
	       whole ? "whole " : "", spec->min, spec->max);
	return false;
}

static bool set_size(struct option_value *value, const struct option_spec *spec, const char *origin)
{
	if (!cs_parse_size(value->text, &value->number))
		report("bad value '%s' for %s: expected a size such as 4096, 200M, 1.5GiB or 500GB%s",
		       value->text, origin, value->number >= (double)INT64_MAX ? ", below 8E" : "");
	else if (value->number < spec->min)
		report("bad value '%s' for %s: expected at least %s (a bare number is bytes)",
		       value->text, origin, text_size(spec->min).text);
	else
		return true;
	return false;
}

static bool set_floor(struct option_value *value, const struct option_spec *spec,
		      const char *origin)
{
	const char *text = value->text;

	if (!strchr(text, '%'))
		return set_size(value, spec, origin);
	if (cs_parse_percent(text, &value->number))
		return true;
	report("bad value '%s' for %s: expected a size, or a percentage up to 100%%", text, origin);
	return false;
}

static bool set_duration(struct option_value *value, const struct option_spec *spec,
			 const char *origin)
{
	if (!parse_duration(value->text, &value->number))
		report("bad value '%s' for %s: expected a duration such as 90s, 30m, 12h or 7d",
		       value->text, origin);
	else if (value->number < spec->min)
		report("bad value '%s' for %s: expected at least %gs", value->text, origin,
		       spec->min);
	else
		return true;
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
	const struct option_spec *spec = &option_specs[id];

	value->text = text;
	if (*text == '\0') {
		report("%s needs a value", origin);
		return false;
	}
	switch (spec->kind) {
	case KIND_SWITCH:
		if (!set_word(value, SWITCH_WORDS, origin))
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
	case KIND_MIN_FREE:
		/* Left out of the definition, it would be the default. */
		if (strcmp(text, OPTION_NONE) == 0)
			value->text = "0";
		return set_floor(value, spec, origin);
	case KIND_DURATION:
		return set_duration(value, spec, origin);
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
	const char *text = text_getenv(option_variable(variable, id));

	if (!text)
		return true;
	if (option_specs[id].kind != KIND_LIST)
		return set_value(options, id, text, variable);
	value->text = text;
	for (size_t length; *(text += strspn(text, "\r\n")); text += length)
		if (!add_item(value, text, length = strcspn(text, "\r\n")))
			return false;
	return true;
}

bool option_has_variable(enum option_id id)
{
	return !option_specs[id].flag_only;
}

bool option_check_variable(enum option_id id)
{
	struct options options = { 0 };
	const bool sound = set_from_variable(&options, id);

	options_release(&options);
	return sound;
}

bool option_check_switch(const char *variable)
{
	struct option_value value = { text_getenv(variable) };

	return !value.text || set_word(&value, SWITCH_WORDS, variable);
}

/* `word` starts with two dashes. */
static void report_unknown(const char *word, unsigned scope, const char *command)
{
	struct suggestion suggestion = { word + 2, strcspn(word + 2, "=") };

	for (int id = 0; id < OPTION_COUNT; id++)
		if (option_in_scope(id, scope))
			suggestion_offer(&suggestion, option_specs[id].name);
	if (*suggestion.best)
		report("unknown option '%s' (did you mean '--%s'?)", word, suggestion.best);
	else
		report("unknown option '%s' (see 'larder %s --help')", word, command);
}

/* getopt takes any start of a name, but that would break as soon as another option began so. */
static const char *abbreviation(char **argv, int id)
{
	const char *word = argv[optind - 1 - (optarg == argv[optind - 1])];

	return strncmp(word, "--", 2) == 0 && strcspn(word + 2, "=") < strlen(option_specs[id].name)
		       ? word
		       : NULL;
}

static bool set_from_flag(struct options *options, enum option_id id, const char *text)
{
	struct option_value *value = &options->values[id];
	char origin[OPTION_VARIABLE_MAX];

	snprintf(origin, sizeof(origin), "--%s", option_specs[id].name);
	if (option_specs[id].once && value->is_flag && strcmp(value->text, text) != 0) {
		report("%s takes one file (join them, as with cat)", origin);
		return false;
	}
	value->is_flag = true;
	return set_value(options, id, text, origin);
}

static bool parse_flags(struct options *options, unsigned scope, int argc, char **argv)
{
	struct option flags[OPTION_COUNT + 1] = { 0 }, *flag = flags;
	/* The first operand of `run` starts a command, whose flags are its own. */
	const char *letters = scope & SCOPE_RUN ? "+:h" : ":h";

	for (int id = 0; id < OPTION_COUNT; id++)
		if (option_in_scope(id, scope))
			*flag++ = (struct option){ option_specs[id].name,
						   option_specs[id].kind == KIND_SWITCH
							   ? optional_argument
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
			report_unknown(argv[optind - 1], scope, argv[0]);
		if (id < 0)
			return false;
		if (found != 'h' && abbreviation(argv, id)) {
			report_unknown(abbreviation(argv, id), scope, argv[0]);
			return false;
		}
		if (!set_from_flag(options, id, optarg ? optarg : "1"))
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
		options->values[id].number = option_specs[id].default_number;
	if (!parse_flags(options, scope, argc, argv))
		return false;
	for (int id = 0; id < OPTION_COUNT && !option_is_on(options, OPTION_HELP); id++) {
		if (!option_in_scope(id, scope) || option_specs[id].flag_only ||
		    options->values[id].text || set_from_variable(options, id))
			continue;
		if (scope != SCOPE_AGENT)
			return false;
		options->values[id] =
			(struct option_value){ .number = option_specs[id].default_number };
	}
	return option_is_on(options, OPTION_HELP) || option_rules_check(options, scope);
}

void options_release(struct options *options)
{
	for (int id = 0; id < OPTION_COUNT; id++) {
		for (char **item = options->values[id].items; item && *item; item++)
			free(*item);
		free(options->values[id].items);
	}
}

struct source_tuning options_tuning(const struct options *options)
{
	const struct option_value *values = options->values;

	return (struct source_tuning){
		.jobs = (unsigned)values[OPTION_JOBS].number,
		.retries = (unsigned)values[OPTION_RETRIES].number,
		.timeout = values[OPTION_TIMEOUT].number,
		.peer_timeout = values[OPTION_PEER_TIMEOUT].number,
		.max_rate = values[OPTION_MAX_RATE].number,
		.io = (enum source_io)values[OPTION_IO].number,
	};
}

double options_progress_interval(const struct options *options)
{
	const struct option_value *interval = &options->values[OPTION_PROGRESS_INTERVAL];

	return option_is_on(options, OPTION_QUIET) && !interval->is_flag ? 0 : interval->number;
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
	return cs_definition_add(definition, option_specs[id].name, text);
}
