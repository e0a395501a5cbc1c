#include "tools/job/cache_contents.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/read/dataset.h"
#include "cachestore/host/read/source.h"
#include "cachestore/write/dataset_file.h"
#include "tools/util/report.h"

static void add_mapped(struct cache_contents *survey, const char *prefix)
{
	survey->has_mapped = true;
	survey->is_cut_short |= cs_prefixes_add(&survey->mapped, prefix) < 0;
}

static int add_dataset(const char *name, void *arg)
{
	struct cache_contents *survey = arg;
	struct cs_dataset dataset;
	const char *prefix;

	survey->has_datasets = true;
	if (cs_dataset_read(&dataset, survey->cache, name) < 0 &&
	    cs_dataset_read_copy(&dataset, survey->cache, name) < 0)
		return 0;
	prefix = cs_definition_get(&dataset.definition, CS_KEY_PREFIX, NULL);
	if (!cs_definition_is_in_place(&dataset.definition))
		add_mapped(survey, prefix);
	return 0;
}

void cache_contents_read(struct cache_contents *survey, const struct cs_cache *cache)
{
	char drives[sizeof(cache->drives)], prefix[PATH_MAX];
	const char *inherited;

	cs_cache_format(drives, cache);
	*survey = (struct cache_contents){ .cache = cache };
	cs_prefixes_init(&survey->mapped, drives);
	inherited = cs_prefixes_of(getenv(CS_PREFIXES_VARIABLE), drives);
	while (cs_prefixes_next(&inherited, prefix))
		add_mapped(survey, prefix);
	survey->error = cs_cache_each(cache->dir, add_dataset, survey);
}

void cache_contents_warn(const struct cache_contents *survey)
{
	const char *dir = survey->cache->dir;

	if (survey->error == -ENOENT && access(dir, F_OK) != 0)
		report("warning: there is no cache at '%s' (name it with --cache or LARDER_CACHE, or run 'larder fill')",
		       dir);
	else if (survey->error < 0 && survey->error != -ENOENT)
		report("warning: cannot read the cache '%s': %s ('larder doctor' checks it)", dir,
		       cs_strerror(survey->error));
	else if (!survey->has_datasets)
		report("warning: the cache '%s' is empty (name another with --cache or LARDER_CACHE, or run 'larder fill')",
		       dir);
	else if (survey->is_cut_short)
		report("warning: the cache '%s' has too many mapped datasets for " CS_PREFIXES_VARIABLE
		       ", so the job may not notice if one is removed",
		       dir);
}
