#include "tools/cli/standing.h"

#include <errno.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>

#include "cachestore/pin.h"
#include "tools/util/array.h"

struct reading {
	struct standings *standings;
	const struct cs_cache *cache;
	struct cs_dataset dataset;
};

static void standing_release(struct standing *standing)
{
	free(standing->prefix);
	free(standing->source);
	free(standing->group);
}

static char *group_of(const struct cs_definition *definition)
{
	const char *number = cs_definition_get(definition, CS_KEY_SHARE, NULL);
	const struct group *group = number ? getgrgid(strtoul(number, NULL, 10)) : NULL;

	return number ? strdup(group ? group->gr_name : number) : NULL;
}

static int read_figures(struct standing *standing, const struct cs_dataset *dataset)
{
	struct cs_index index;
	struct cs_tally tally;
	int rc = cs_index_open(&index, dataset) ?: cs_tally_read(dataset, &index, &tally);

	if (rc == 0) {
		standing->totals = index.totals;
		standing->tally = tally;
	}
	cs_index_close(&index);
	return rc;
}

static void describe(struct standing *standing, const struct cs_dataset *dataset)
{
	const struct cs_definition *definition = &dataset->definition;

	standing->prefix = strdup(cs_definition_get(definition, CS_KEY_PREFIX, NULL));
	standing->source = strdup(cs_definition_get(definition, CS_KEY_SOURCE, NULL));
	standing->group = group_of(definition);
	standing->counts = cs_usage_read(dataset);
	standing->in_use = cs_usage_any(dataset);
	standing->pinned = cs_pin_any(dataset);
	standing->error = read_figures(standing, dataset);
}

static int add_dataset(const char *name, void *arg)
{
	struct reading *reading = arg;
	struct standings *standings = reading->standings;
	struct standing standing = { .error = cs_dataset_read(&reading->dataset, reading->cache,
							      name) };
	char spelled[CS_NAME_MAX];

	if (standing.error == -ENOENT || standing.error == -ENOTDIR || standing.error == -EACCES)
		return 0;
	standing.limits = cs_limits_of(reading->cache, &reading->dataset.definition);
	standing.disk_bytes = cs_space_of_dataset(reading->cache, name);
	if (standing.error == 0)
		describe(&standing, &reading->dataset);
	else
		standing.prefix = strdup(cs_cache_prefix_of(spelled, name) ? spelled : name);

	if (standing.prefix && array_append(standings->items, standings->count, standing))
		return 0;
	standing_release(&standing);
	return -ENOMEM;
}

static int compare_prefixes(const void *a, const void *b)
{
	return strcmp(((const struct standing *)a)->prefix, ((const struct standing *)b)->prefix);
}

int standings_read(struct standings *out, const struct cs_cache *cache, const char *name)
{
	struct reading reading = { out, cache };
	int rc = name ? add_dataset(name, &reading)
		      : cs_cache_each(cache->dir, add_dataset, &reading);

	if (out->count > 0)
		qsort(out->items, out->count, sizeof(*out->items), compare_prefixes);
	return rc == -ENOENT ? 0 : rc;
}

void standings_release(struct standings *standings)
{
	for (size_t i = 0; i < standings->count; i++)
		standing_release(&standings->items[i]);
	free(standings->items);
}
