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
	struct status_list *statuses;
	const struct cs_cache *cache;
	struct cs_dataset dataset;
};

static void dataset_status_release(struct dataset_status *status)
{
	free(status->prefix);
	free(status->source);
	free(status->group);
	free(status->node);
}

static char *group_of(const struct cs_definition *definition)
{
	const char *number = cs_definition_get(definition, CS_KEY_SHARE, NULL);
	const struct group *group = number ? getgrgid(strtoul(number, NULL, 10)) : NULL;

	return number ? strdup(group ? group->gr_name : number) : NULL;
}

static int read_figures(struct dataset_status *status, const struct cs_dataset *dataset)
{
	struct cs_index index;
	struct cs_fill_stats fill_stats;
	int rc = cs_index_open(&index, dataset) ?: cs_fill_stats_read(dataset, &index, &fill_stats);

	if (rc == 0) {
		status->totals = index.totals;
		status->fill_stats = fill_stats;
	}
	cs_index_close(&index);
	return rc;
}

static void describe(struct dataset_status *status, const struct cs_dataset *dataset)
{
	const struct cs_definition *definition = &dataset->definition;
	struct cs_pool pool;

	status->prefix = strdup(cs_definition_get(definition, CS_KEY_PREFIX, NULL));
	status->source = strdup(cs_definition_get(definition, CS_KEY_SOURCE, NULL));
	status->group = group_of(definition);
	if (cs_pool_read(&pool, definition)) {
		status->node = strdup(cs_definition_get(definition, CS_KEY_SELF, NULL));
		status->peers = pool.count;
	}
	status->counts = cs_access_stats_read(dataset);
	status->in_use = cs_access_stats_any(dataset);
	status->pinned = cs_pin_any(dataset);
	status->error = read_figures(status, dataset);
}

static int add_dataset(const char *name, void *arg)
{
	struct reading *reading = arg;
	struct status_list *statuses = reading->statuses;
	struct dataset_status status = { .error = cs_dataset_read(&reading->dataset, reading->cache,
								  name) };
	char spelled[CS_NAME_MAX];

	if (status.error == -ENOENT || status.error == -ENOTDIR || status.error == -EACCES)
		return 0;
	status.limits = cs_limits_of(reading->cache, &reading->dataset.definition);
	status.disk_bytes = cs_disk_usage_of_dataset(reading->cache, name);
	if (status.error == 0)
		describe(&status, &reading->dataset);
	else
		status.prefix = strdup(cs_cache_prefix_of(spelled, name) ? spelled : name);

	if (status.prefix && array_append(statuses->items, statuses->count, status))
		return 0;
	dataset_status_release(&status);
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

void status_list_release(struct status_list *statuses)
{
	for (size_t i = 0; i < statuses->count; i++)
		dataset_status_release(&statuses->items[i]);
	free(statuses->items);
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

json_t *dataset_status_json(const struct dataset_status *status)
{
	const struct {
		const char *name;
		json_t *value;
	} fields[] = {
		{ "prefix", json_text(status->prefix) },
		{ "source", json_text(status->source) },
		{ "files", text_json_count(status->totals.files) },
		{ "directories", text_json_count(status->totals.directories) },
		{ "bytes", text_json_count(status->totals.bytes) },
		{ "cached_files", text_json_count(dataset_status_cached_files(status)) },
		{ "cached_bytes", text_json_count(dataset_status_cached_bytes(status)) },
		{ "disk_bytes", text_json_count(status->disk_bytes) },
		{ "max_size", text_json_count(status->limits.dataset) },
		{ "hits", text_json_count(status->counts.hits) },
		{ "misses", text_json_count(status->counts.misses) },
		{ "snapshot",
		  json_text(status->error ? NULL : text_digest(status->totals.digest).text) },
		{ "last_fill", json_time(status->fill_stats.filled_at) },
		{ "last_use", json_time(status->counts.used_at) },
		{ "in_use", json_boolean(status->in_use) },
		{ "pinned", json_boolean(status->pinned) },
		{ "shared_with", json_text(status->group) },
		{ "peers", json_integer(status->peers) },
		{ "node", json_text(status->node) },
		{ "error", json_text(status->error ? cs_strerror(status->error) : NULL) },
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
