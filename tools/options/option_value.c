/* Parses and checks an option's text, with a function for each kind of option. */
#include "tools/options/option_value.h"

#include <stdlib.h>
#include <string.h>

#include "cachestore/host/base/units.h"
#include "tools/util/parse.h"
#include "tools/util/report.h"
#include "tools/util/split.h"
#include "tools/util/text.h"

/* These alternate between off and on. */
#define SWITCH_WORDS "0|1|no|yes|false|true|off|on"
/* A dataset's slots alone take more bytes than this. */
#define SMALLEST_BARE_LIMIT (1 << 20)

/* Returns the index of `word` among the words of "a|b|c", ignoring case, or -1. */
static int find_word(const char *words, const char *word)
{
	struct split split = { .rest = words, .separators = "|" };

	for (int index = 0; split_next(&split); index++) {
		if (split.length == strlen(word) &&
		    strncasecmp(split.item, word, split.length) == 0)
			return index;
	}
	return -1;
}

static bool parse_choice(struct option_value *value, const char *words, const char *label)
{
	value->number = find_word(words, value->text);
	if (value->number < 0) {
		report("bad value '%s' for %s: expected one of %s", value->text, label, words);
		return false;
	}
	return true;
}

static bool parse_switch(struct option_value *value, const char *label)
{
	if (!parse_choice(value, SWITCH_WORDS, label))
		return false;
	value->number = (int)value->number % 2;
	return true;
}

static bool parse_number(struct option_value *value, const struct option_spec *spec,
			 const char *label)
{
	const char *text = value->text;
	const bool is_whole = spec->kind == KIND_INTEGER;
	/* strtod() alone would also accept signs, exponents, hexadecimal and "nan". */
	const char *allowed = is_whole ? "0123456789" : "0123456789.";
	const bool is_plain = strspn(text, allowed) == strlen(text);
	char *end;

	value->number = strtod(text, &end);
	if (is_plain && *end == '\0' && value->number >= spec->min && value->number <= spec->max)
		return true;
	report("bad value '%s' for %s: expected a %snumber from %g to %g", text, label,
	       is_whole ? "whole " : "", spec->min, spec->max);
	return false;
}

static bool parse_size(struct option_value *value, const struct option_spec *spec,
		       const char *label)
{
	if (!cs_parse_size(value->text, &value->number)) {
		const bool is_too_large = value->number >= (double)INT64_MAX;

		report("bad value '%s' for %s: expected a size such as 4096, 200M, 1.5GiB or 500GB%s",
		       value->text, label, is_too_large ? ", below 8E" : "");
		return false;
	}
	if (value->number < spec->min) {
		report("bad value '%s' for %s: expected at least %s (a bare number is bytes)",
		       value->text, label, text_size(spec->min).text);
		return false;
	}
	return true;
}

/* Taken at its word, a limit whose unit was forgotten would drop everything that is cached. */
static bool lacks_unit(const struct option_value *value)
{
	const bool is_bare = strspn(value->text, "0123456789.") == strlen(value->text);

	return is_bare && value->number > 0 && value->number < SMALLEST_BARE_LIMIT;
}

static bool parse_limit(struct option_value *value, const struct option_spec *spec,
			const char *label)
{
	value->number = (double)CS_UNLIMITED;
	if (strcmp(value->text, OPTION_NONE) == 0)
		return true;
	if (!parse_size(value, spec, label))
		return false;
	if (lacks_unit(value)) {
		report("bad value '%s' for %s: that many bytes hold no file (add a unit, as in %sG)",
		       value->text, label, value->text);
		return false;
	}
	return true;
}

static bool parse_min_free(struct option_value *value, const struct option_spec *spec,
			   const char *label)
{
	/* A definition leaves out a limit that is "none", but that would mean the default of 5%. */
	if (strcmp(value->text, OPTION_NONE) == 0)
		value->text = "0";
	if (!strchr(value->text, '%'))
		return parse_size(value, spec, label);
	if (cs_parse_percent(value->text, &value->number))
		return true;
	report("bad value '%s' for %s: expected a size, or a percentage up to 100%%", value->text,
	       label);
	return false;
}

static bool parse_period(struct option_value *value, const struct option_spec *spec,
			 const char *label)
{
	if (!parse_duration(value->text, &value->number)) {
		report("bad value '%s' for %s: expected a duration such as 90s, 30m, 12h or 7d",
		       value->text, label);
		return false;
	}
	if (value->number < spec->min) {
		report("bad value '%s' for %s: expected at least %gs", value->text, label,
		       spec->min);
		return false;
	}
	return true;
}

bool option_value_add_item(struct option_value *value, const char *text, size_t length)
{
	size_t count = 0;
	char **items;

	while (value->items && value->items[count])
		count++;
	/* The array needs space for the new item, and for the NULL that ends it. */
	items = reallocarray(value->items, count + 2, sizeof(*items));
	if (!items)
		goto no_memory;
	value->items = items;
	items[count + 1] = NULL;
	items[count] = strndup(text, length);
	if (!items[count])
		goto no_memory;
	return true;

no_memory:
	report("out of memory");
	return false;
}

bool option_value_set(struct option_value *value, const struct option_spec *spec, const char *text,
		      const char *label)
{
	value->text = text;
	if (*text == '\0') {
		report("%s needs a value", label);
		return false;
	}
	switch (spec->kind) {
	case KIND_SWITCH:
		return parse_switch(value, label);
	case KIND_CHOICE:
		return parse_choice(value, spec->argument, label);
	case KIND_INTEGER:
	case KIND_REAL:
		return parse_number(value, spec, label);
	case KIND_SIZE:
		return parse_size(value, spec, label);
	case KIND_LIMIT:
		return parse_limit(value, spec, label);
	case KIND_MIN_FREE:
		return parse_min_free(value, spec, label);
	case KIND_DURATION:
		return parse_period(value, spec, label);
	case KIND_LIST:
		return option_value_add_item(value, text, strlen(text));
	case KIND_TEXT:
		break;
	}
	return true;
}

void option_value_release(struct option_value *value)
{
	for (char **item = value->items; item && *item; item++)
		free(*item);
	free(value->items);
}
