/* Notices that a source was given through a symbolic link, and follows that link again later. */
#include "tools/source/link.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachestore/host/read/source.h"
#include "tools/source/address.h"
#include "tools/util/path.h"
#include "tools/util/report.h"

int link_absolute(char out[PATH_MAX], const char *path)
{
	char dir[PATH_MAX] = "";

	if (*path != '/' && !getcwd(dir, sizeof(dir)))
		return -errno;
	if (snprintf(out, PATH_MAX, "/%s/%s", dir, path) >= PATH_MAX)
		return -ENAMETOOLONG;
	path_tidy(out + 1); /* this keeps the leading slash */
	return 0;
}

bool link_find(char out[PATH_MAX], const char *operand)
{
	char resolved[PATH_MAX], literal[PATH_MAX];

	if (!address_is_path(operand) || link_absolute(out, operand) < 0)
		return false;
	/* There is a link on the way if the disk leads somewhere else than the text alone does. */
	if (path_canonical(resolved, out) < 0 || path_follow_text(literal, "/", out) < 0)
		return false;
	return strcmp(resolved, literal) != 0;
}

bool link_follow(char out[PATH_MAX], const struct cs_definition *definition)
{
	const char *link = cs_definition_get(definition, LINK_KEY, NULL);

	if (link && !cs_definition_is_in_place(definition))
		return !report_failed(path_canonical(out, link), "resolve", link);
	snprintf(out, PATH_MAX, "%s", cs_definition_get(definition, CS_KEY_SOURCE, NULL));
	return true;
}

struct search {
	const struct cs_cache *cache;
	const char *link;
	struct cs_dataset candidate;
	struct cs_dataset *latest;
	double latest_time; /* when `latest` changed, or 0 while there is none */
};

static bool is_in_place_through(const struct cs_definition *definition, const char *link)
{
	const char *stored = cs_definition_get(definition, LINK_KEY, NULL);

	return cs_definition_is_in_place(definition) && stored && strcmp(stored, link) == 0;
}

static int consider_dataset(const char *name, void *arg)
{
	struct search *search = arg;
	struct cs_dataset *candidate = &search->candidate;
	double changed_at;
	struct stat st;

	if (cs_dataset_read(candidate, search->cache, name) < 0)
		return 0;
	if (!is_in_place_through(&candidate->definition, search->link))
		return 0;
	if (stat(candidate->dir, &st) != 0)
		return 0;
	changed_at = (double)st.st_mtim.tv_sec + 1e-9 * (double)st.st_mtim.tv_nsec;
	if (changed_at > search->latest_time) {
		*search->latest = *candidate;
		search->latest_time = changed_at;
	}
	return 0;
}

bool link_find_dataset(struct cs_dataset *out, const struct cs_cache *cache, const char *link)
{
	struct search search = { .cache = cache, .link = link, .latest = out };

	cs_cache_each(cache->dir, consider_dataset, &search);
	return search.latest_time > 0;
}
