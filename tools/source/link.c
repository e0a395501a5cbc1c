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
	path_tidy(out + 1);
	return 0;
}

bool link_find(char out[PATH_MAX], const char *operand)
{
	char resolved[PATH_MAX], literal[PATH_MAX];

	return address_is_path(operand) && link_absolute(out, operand) == 0 &&
	       path_canonical(resolved, out) == 0 && path_follow_text(literal, "/", out) == 0 &&
	       strcmp(resolved, literal) != 0;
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
	struct cs_dataset *latest, candidate;
	double changed_at; /* of the latest; 0 while there is none */
};

static int consider(const char *name, void *arg)
{
	struct search *search = arg;
	const struct cs_definition *definition = &search->candidate.definition;
	double changed_at;
	struct stat st;

	if (cs_dataset_read(&search->candidate, search->cache, name) < 0 ||
	    !cs_definition_is_in_place(definition) ||
	    strcmp(cs_definition_get(definition, LINK_KEY, NULL) ?: "", search->link) != 0 ||
	    stat(search->candidate.dir, &st) != 0)
		return 0;
	changed_at = (double)st.st_mtim.tv_sec + 1e-9 * (double)st.st_mtim.tv_nsec;
	if (changed_at > search->changed_at) {
		*search->latest = search->candidate;
		search->changed_at = changed_at;
	}
	return 0;
}

bool link_find_dataset(struct cs_dataset *out, const struct cs_cache *cache, const char *link)
{
	struct search search = { cache, link, out };

	cs_cache_each(cache->dir, consider, &search);
	return search.changed_at > 0;
}
