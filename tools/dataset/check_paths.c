#include "tools/dataset/check_paths.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachestore/host/read/source.h"
#include "cachestore/indexer/update.h"
#include "tools/util/report.h"

struct place {
	const char *role, *path;
};

static bool are_apart(struct place a, struct place b, const char *remedy)
{
	if (!cs_path_within(a.path, b.path)) {
		const struct place swap = a;

		a = b;
		b = swap;
	}
	if (!cs_path_within(a.path, b.path))
		return true;
	report("the %s '%s' is inside the %s '%s' (%s)", a.role, a.path, b.role, b.path, remedy);
	return false;
}

static bool can_be_directory(const char *prefix)
{
	struct stat st;

	if (stat(prefix, &st) == 0 ? S_ISDIR(st.st_mode) : errno != ENOTDIR)
		return true;
	report("cannot serve a dataset at '%s': a file is in the way (choose another prefix)",
	       prefix);
	return false;
}

static void warn_if_hiding(const char *prefix)
{
	DIR *dir = opendir(prefix);
	int names = 0;

	while (dir && names <= 2 && readdir(dir))
		names++;
	if (dir)
		closedir(dir);
	if (names > 2)
		report("'%s' already holds files; under the shim, the dataset hides them", prefix);
}

static bool is_free(const struct cs_cache *cache, const char *prefix)
{
	char other[PATH_MAX];

	/* A cache that cannot be read gets its own message, when it is opened. */
	if (cs_update_find_overlap(cache, prefix, other) <= 0)
		return true;
	report("the prefix '%s' overlaps the dataset at '%s' (choose another prefix or cache)",
	       prefix, other);
	return false;
}

bool check_paths(const struct cs_cache *cache, const char *source, const char *prefix)
{
	const struct place from = { "source", source }, to = { "prefix", prefix };
	const char *move_cache = "move the cache with --cache or LARDER_CACHE";
	const bool mapped = !cs_is_in_place(source, prefix);

	for (unsigned i = 0; i < cache->drive_count; i++) {
		const struct place drive = { "cache", cache->drives[i] };

		if ((cs_source_is_path(source) && !are_apart(drive, from, move_cache)) ||
		    (mapped && !are_apart(drive, to, move_cache)))
			return false;
	}
	if (mapped &&
	    ((cs_source_is_path(source) && !are_apart(to, from, "choose another prefix")) ||
	     !can_be_directory(prefix)))
		return false;
	if (!is_free(cache, prefix))
		return false;
	if (mapped)
		warn_if_hiding(prefix);
	return true;
}

static void check_way_to(const char *drive, gid_t group)
{
	char dir[CS_CACHE_PATH_MAX];
	struct stat st;

	for (const char *slash = drive; (slash = strchr(slash + 1, '/'));) {
		snprintf(dir, sizeof(dir), "%.*s", (int)(slash - drive), drive);
		if (stat(dir, &st) == 0 && !(st.st_mode & (st.st_gid == group ? S_IXGRP : S_IXOTH)))
			report("the group may not get through '%s' to the cache (chmod go+x that)",
			       dir);
	}
}

void check_paths_for_sharing(const struct cs_cache *cache, const struct cs_definition *definition)
{
	const char *group = cs_definition_get(definition, CS_KEY_SHARE, NULL);

	for (unsigned drive = 0; group && drive < cache->drive_count; drive++)
		check_way_to(cache->drives[drive], strtoul(group, NULL, 10));
}
