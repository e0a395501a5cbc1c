/* Converts parsed options into the settings that other modules take. */
#include <string.h>

#include "tools/options/options.h"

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

	/* The flag --progress-interval wins over the variable LARDER_QUIET. */
	if (option_is_on(options, OPTION_QUIET) && !interval->is_flag)
		return 0;
	return interval->number;
}

int64_t options_cache_size(const struct options *options)
{
	const struct option_value *value = &options->values[OPTION_CACHE_SIZE];

	if (!value->text)
		return -1;
	if (value->number >= (double)CS_UNLIMITED)
		return CS_UNLIMITED;
	return (int64_t)value->number;
}

int options_add_limit(const struct options *options, enum option_id id,
		      struct cs_definition *definition)
{
	const struct option_value *value = &options->values[id];
	char text[32];

	if (!value->text || strcmp(value->text, OPTION_NONE) == 0)
		return 0;
	if (strchr(value->text, '%'))
		snprintf(text, sizeof(text), "%g%%", value->number);
	else
		snprintf(text, sizeof(text), "%.0f", value->number);
	return cs_definition_add(definition, option_name(id), text);
}

bool options_min_free(const struct options *options, struct cs_min_free *out)
{
	struct cs_definition definition = { 0 };

	if (!options->values[OPTION_MIN_FREE].text)
		return false;
	/* One limit always fits in an empty definition. */
	options_add_limit(options, OPTION_MIN_FREE, &definition);
	*out = cs_min_free_of(&definition);
	return true;
}
