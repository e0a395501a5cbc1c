#include "shim/dataset/alias.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/mountinfo.h"
#include "shim/base/critical.h"
#include "shim/base/slab.h"

/* Where a path lies, whichever mount shows it. It is kept in a pool's text, off the stack. */
struct location {
	const char *path;
	uint64_t mount_id;
	size_t point_length;
	uint64_t volume;
	char within[PATH_MAX]; /* the path from the volume's root, which is "" */
};
static_assert(sizeof(struct location) <= SLAB_TEXT_SIZE, "it fits a pool's text");

/* The epoch in which the mounts were last found to have no alias. */
static _Atomic uint64_t aliasless_epoch;

static const char *without_root(const char *path)
{
	return strcmp(path, "/") == 0 ? "" : path;
}

/* Two mounts of one server may have two devices, and each names its directory as HOST:PATH. */
static void locate_in(struct location *out, const struct cs_mountinfo *mount, const char *below)
{
	const char *colon = strstr(mount->source, ":/");
	size_t export_length = colon ? strlen(colon + 1) : 0;

	while (export_length > 0 && colon[export_length] == '/')
		export_length--;
	out->mount_id = mount->id;
	out->volume = colon ? cs_hash(mount->source, colon - mount->source, 0) : mount->dev;
	snprintf(out->within, sizeof(out->within), "%.*s%s%s", (int)export_length,
		 colon ? colon + 1 : "", without_root(mount->root), below);
}

/* Of two mounts on one point, the later is on top. */
static int take_if_nearer(const struct cs_mountinfo *mount, void *arg)
{
	const char *point = without_root(mount->point);
	struct location *location = arg;

	if (cs_path_within(location->path, point) && strlen(point) >= location->point_length) {
		location->point_length = strlen(point);
		locate_in(location, mount, location->path + location->point_length);
	}
	return 0;
}

struct search {
	char *line;
	struct location *prefix, *other;
};

static bool locate(const struct search *search, struct location *out, const char *path)
{
	out->path = path;
	out->mount_id = out->point_length = 0;
	return cs_mountinfo_each(search->line, take_if_nearer, out) == 0 && out->mount_id != 0;
}

static int stop_at_overlap(const struct cs_mountinfo *mount, void *arg)
{
	const struct search *search = arg;
	const struct location *prefix = search->prefix, *other = search->other;

	locate_in(search->other, mount, "");
	return other->mount_id != prefix->mount_id && other->volume == prefix->volume &&
	       (cs_path_within(prefix->within, other->within) ||
		cs_path_within(other->within, prefix->within));
}

static bool translate(const struct search *search, const char *path, char *out)
{
	const struct location *prefix = search->prefix, *other = search->other;

	if (!locate(search, search->other, path) || other->mount_id == prefix->mount_id ||
	    other->volume != prefix->volume || !cs_path_within(other->within, prefix->within))
		return false;
	snprintf(out, SLAB_TEXT_SIZE, "%s%s", prefix->path, other->within + strlen(prefix->within));
	return true;
}

static bool search_datasets(struct search *search, const struct catalog *catalog, const char *path,
			    char *out)
{
	const uint64_t epoch = catalog_epoch();
	bool any_alias = false;

	for (const struct dataset *dataset = catalog->datasets; dataset; dataset = dataset->next) {
		if (!dataset->in_place || !locate(search, search->prefix, dataset->prefix) ||
		    cs_mountinfo_each(search->line, stop_at_overlap, search) <= 0)
			continue;
		if (translate(search, path, out))
			return true;
		any_alias = true;
	}
	if (!any_alias)
		aliasless_epoch = epoch;
	return false;
}

bool alias_resolve(const struct catalog *catalog, const char *path, char *out)
{
	struct search search;
	bool found = false;

	if (aliasless_epoch == catalog_epoch())
		return false;
	search.line = slab_get_text();
	search.prefix = (struct location *)(void *)slab_get_text();
	search.other = (struct location *)(void *)slab_get_text();
	critical_enter();
	if (search.line && search.prefix && search.other)
		found = search_datasets(&search, catalog, path, out);
	critical_leave();
	slab_put_text((char *)search.other);
	slab_put_text((char *)search.prefix);
	slab_put_text(search.line);
	return found;
}
