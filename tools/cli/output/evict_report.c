#include "tools/cli/output/evict_report.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/space/disk_usage.h"
#include "tools/cli/command.h"
#include "tools/dataset/locate.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

static void note(struct cs_eviction *eviction, const char *prefix, uint64_t bytes, int rc)
{
	struct evict_report *freed = (struct evict_report *)eviction;
	const json_int_t before = json_integer_value(json_object_get(freed->datasets, prefix));

	freed->failed |= report_failed(rc, "free the space of", prefix);
	if (rc == 0)
		json_object_set_new_nocheck(freed->datasets, prefix,
					    json_integer(before + (json_int_t)bytes));
}

void evict_report_init(struct evict_report *freed)
{
	*freed = (struct evict_report){ .eviction.done = note, .datasets = json_object() };
}

static bool print_json(const struct evict_report *freed)
{
	json_t *list = json_array(), *bytes;
	const char *prefix;

	json_object_foreach(freed->datasets, prefix, bytes) json_array_append_new(
		list, json_pack("{so sO}", "prefix", text_json(prefix), "freed_bytes", bytes));
	return command_print_json(json_pack("{sI so}", "freed_bytes",
					    (json_int_t)freed->eviction.freed, "datasets", list));
}

static void print_lines(const struct evict_report *freed)
{
	const char *prefix;
	json_t *bytes;

	json_object_foreach(freed->datasets, prefix, bytes)
	{
		report_escaped(stdout, prefix);
		printf(": freed %s\n", text_size((double)json_integer_value(bytes)).text);
	}
	if (json_object_size(freed->datasets) == 0 && !freed->failed)
		puts("nothing to free");
}

int evict_report_print(struct evict_report *freed, const struct options *options)
{
	if (option_is_on(options, OPTION_JSON))
		freed->failed |= !print_json(freed);
	else
		print_lines(freed);
	json_decref(freed->datasets);
	return freed->failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int evict_report_run(const struct options *options,
		     bool (*act)(const struct cs_cache *cache, const char *name,
				 const char *prefix))
{
	char name[CS_NAME_MAX], prefix[PATH_MAX];
	struct cs_cache cache;
	struct evict_report freed;
	uint64_t before, after;
	bool done;
	int lease;

	command_prepare_process();
	if (!locate_cache(&cache, options->values[OPTION_CACHE].text) ||
	    (lease = locate_and_lease(name, prefix, &cache, options->operands[0])) < 0)
		return EXIT_FAILURE;
	before = cs_disk_usage_of_dataset(&cache, name);
	done = act(&cache, name, prefix);
	after = cs_disk_usage_of_dataset(&cache, name);
	close(lease);
	if (!done)
		return EXIT_FAILURE;

	evict_report_init(&freed);
	freed.eviction.freed = before - MIN(after, before);
	note(&freed.eviction, prefix, freed.eviction.freed, 0);
	return evict_report_print(&freed, options);
}
