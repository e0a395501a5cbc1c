/*
 * Finds aliases from the kernel's table of mounts. Any path can be turned into a location, which is
 * a volume and a path within that volume. Two paths with the same location are the same file.
 */
#include "shim/dataset/alias.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/mountinfo.h"
#include "shim/base/critical.h"
#include "shim/base/slab.h"

/* Where a path lies, whichever mount shows it. It is kept in a text buffer, off the stack. */
struct location {
	const char *path;
	uint64_t mount_id;     /* the mount that the path is in, or 0 if none has been found */
	size_t point_length;   /* the length of that mount's mount point */
	uint64_t volume;       /* a device number, or the hash of a file server's name */
	char within[PATH_MAX]; /* the path from the volume's root, which is "" */
};
static_assert(sizeof(struct location) <= SLAB_TEXT_SIZE, "it fits a text buffer");

/* The epoch in which the mounts were last found to have no alias. */
static _Atomic uint64_t aliasless_epoch;

/* Spells the root as "", so that paths can be joined without a double slash. */
static const char *without_root(const char *path)
{
	return strcmp(path, "/") == 0 ? "" : path;
}

/* Sets the location of the path that is `below` a mount's mount point. */
static void locate_in(struct location *out, const struct cs_mountinfo *mount, const char *below)
{
	const char *colon = strstr(mount->source, ":/");
	const char *export = "";
	size_t export_length = 0;

	out->mount_id = mount->id;
	out->volume = mount->dev;
	/*
	 * Two mounts of one server may have different devices. Each has HOST:PATH as its source, so
	 * the host is the volume, and the exported path is a part of the path within it.
	 */
	if (colon) {
		out->volume = cs_hash(mount->source, colon - mount->source, 0);
		export = colon + 1;
		export_length = strlen(export);
		while (export_length > 0 && export[export_length - 1] == '/')
			export_length--;
	}
	snprintf(out->within, sizeof(out->within), "%.*s%s%s", (int)export_length, export,
		 without_root(mount->root), below);
}

/* A path is in the deepest mount above it. Of two mounts on one point, the later is on top. */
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

/* The buffers of one search. */
struct search {
	char *line; /* for a line of the table of mounts */
	struct location *prefix, *other;
};

static bool locate(const struct search *search, struct location *out, const char *path)
{
	out->path = path;
	out->mount_id = 0;
	out->point_length = 0;
	return cs_mountinfo_each(search->line, take_if_nearer, out) == 0 && out->mount_id != 0;
}

static bool is_other_mount_of_volume(const struct location *prefix, const struct location *other)
{
	return other->mount_id != prefix->mount_id && other->volume == prefix->volume;
}

/* Returns 1, which ends the search, at another mount that shows any part of the prefix. */
static int stop_at_overlap(const struct cs_mountinfo *mount, void *arg)
{
	const struct search *search = arg;
	const struct location *prefix = search->prefix;
	struct location *other = search->other;

	locate_in(other, mount, "");
	if (!is_other_mount_of_volume(prefix, other))
		return 0;
	return cs_path_within(prefix->within, other->within) ||
	       cs_path_within(other->within, prefix->within);
}

/* Whether any other mount shows a part of the dataset. It also sets search->prefix. */
static bool has_alias(struct search *search, const struct dataset *dataset)
{
	if (!dataset->in_place || !locate(search, search->prefix, dataset->prefix))
		return false;
	return cs_mountinfo_each(search->line, stop_at_overlap, search) > 0;
}

/* If `path` is an alias of something below search->prefix, writes the path of that to `out`. */
static bool translate(const struct search *search, const char *path, char *out)
{
	const struct location *prefix = search->prefix;
	struct location *other = search->other;

	if (!locate(search, other, path) || !is_other_mount_of_volume(prefix, other))
		return false;
	if (!cs_path_within(other->within, prefix->within))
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
		if (!has_alias(search, dataset))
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
