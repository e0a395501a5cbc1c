#include "tools/dataset/dataset_status.h"

#include <errno.h>
#include <grp.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cachestore/read/pool_partition.h"
#include "cachestore/write/retired.h"
#include "tools/util/array.h"
#include "tools/util/text.h"

struct reading {
	struct status_list *standings;
	const struct cs_cache *cache;
	struct cs_dataset dataset;
};

static void dataset_status_release(struct dataset_status *standing)
{
	free(standing->prefix);
	free(standing->source);
	free(standing->group);
	free(standing->node);
}

static char *group_of(const struct cs_definition *definition)
{
	const char *number = cs_definition_get(definition, CS_KEY_SHARE, NULL);
	const struct group *group = number ? getgrgid(strtoul(number, NULL, 10)) : NULL;

	return number ? strdup(group ? group->gr_name : number) : NULL;
}

static int read_figures(struct dataset_status *standing, const struct cs_dataset *dataset)
{
	struct cs_index index;
	struct cs_fill_stats tally;
	int rc = cs_index_open(&index, dataset) ?: cs_fill_stats_read(dataset, &index, &tally);

	if (rc == 0) {
		standing->totals = index.totals;
		standing->tally = tally;
	}
	cs_index_close(&index);
	return rc;
}

static void describe(struct dataset_status *standing, const struct cs_dataset *dataset)
{
	const struct cs_definition *definition = &dataset->definition;
	struct cs_pool pool;

	standing->prefix = strdup(cs_definition_get(definition, CS_KEY_PREFIX, NULL));
	standing->source = strdup(cs_definition_get(definition, CS_KEY_SOURCE, NULL));
	standing->group = group_of(definition);
	if (cs_pool_read(&pool, definition)) {
		standing->node = strdup(cs_definition_get(definition, CS_KEY_SELF, NULL));
		standing->peers = pool.count;
	}
	standing->counts = cs_access_stats_read(dataset);
	standing->in_use = cs_access_stats_any(dataset);
	standing->pinned = cs_pin_any(dataset);
	standing->error = read_figures(standing, dataset);
}

static int add_dataset(const char *name, void *arg)
{
	struct reading *reading = arg;
	struct status_list *standings = reading->standings;
	struct dataset_status standing = { .error = cs_dataset_read(&reading->dataset,
								    reading->cache, name) };
	char spelled[CS_NAME_MAX];

	if (standing.error == -ENOENT || standing.error == -ENOTDIR || standing.error == -EACCES)
		return 0;
	standing.limits = cs_limits_of(reading->cache, &reading->dataset.definition);
	standing.disk_bytes = cs_disk_usage_of_dataset(reading->cache, name);
	if (standing.error == 0)
		describe(&standing, &reading->dataset);
	else
		standing.prefix = strdup(cs_cache_prefix_of(spelled, name) ? spelled : name);

	if (standing.prefix && array_append(standings->items, standings->count, standing))
		return 0;
	dataset_status_release(&standing);
	return -ENOMEM;
}

static int compare_prefixes(const void *a, const void *b)
{
	return strcmp(((const struct dataset_status *)a)->prefix,
		      ((const struct dataset_status *)b)->prefix);
}

int status_list_read(struct status_list *out, const struct cs_cache *cache, const char *name)
{
	struct reading reading = { out, cache };
	int rc = name ? add_dataset(name, &reading)
		      : cs_cache_each(cache->dir, add_dataset, &reading);

	if (out->count > 0)
		qsort(out->items, out->count, sizeof(*out->items), compare_prefixes);
	return rc == -ENOENT ? 0 : rc;
}

void status_list_release(struct status_list *standings)
{
	for (size_t i = 0; i < standings->count; i++)
		dataset_status_release(&standings->items[i]);
	free(standings->items);
}

static json_t *json_time(uint64_t nanoseconds)
{
	return nanoseconds ? json_string(text_time(nanoseconds, "%FT%TZ", gmtime_r).text)
			   : json_null();
}

static json_t *json_text(const char *text)
{
	return text ? text_json(text) : json_null();
}

json_t *dataset_status_json(const struct dataset_status *standing)
{
	const struct {
		const char *name;
		json_t *value;
	} fields[] = {
		{ "prefix", json_text(standing->prefix) },
		{ "source", json_text(standing->source) },
		{ "files", text_json_count(standing->totals.files) },
		{ "directories", text_json_count(standing->totals.directories) },
		{ "bytes", text_json_count(standing->totals.bytes) },
		{ "cached_files", text_json_count(dataset_status_cached_files(standing)) },
		{ "cached_bytes", text_json_count(dataset_status_cached_bytes(standing)) },
		{ "disk_bytes", text_json_count(standing->disk_bytes) },
		{ "max_size", text_json_count(standing->limits.dataset) },
		{ "hits", text_json_count(standing->counts.hits) },
		{ "misses", text_json_count(standing->counts.misses) },
		{ "snapshot",
		  json_text(standing->error ? NULL : text_digest(standing->totals.digest).text) },
		{ "last_fill", json_time(standing->tally.filled_at) },
		{ "last_use", json_time(standing->counts.used_at) },
		{ "in_use", json_boolean(standing->in_use) },
		{ "pinned", json_boolean(standing->pinned) },
		{ "shared_with", json_text(standing->group) },
		{ "peers", json_integer(standing->peers) },
		{ "node", json_text(standing->node) },
		{ "error", json_text(standing->error ? cs_strerror(standing->error) : NULL) },
	};
	json_t *object = json_object();

	for (size_t i = 0; i < sizeof(fields) / sizeof(*fields); i++)
		json_object_set_new(object, fields[i].name, fields[i].value);
	return object;
}

double dataset_status_percent(uint64_t part, uint64_t whole)
{
	return part == whole ? 100 : floor(1000 * (double)part / (double)whole) / 10;
}
