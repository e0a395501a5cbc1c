/* Opens a dataset's index and slots for reading, and walks its directories. */
#include "tools/dataset/browser.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/read/source.h"
#include "cachestore/read/file_reader.h"
#include "cachestore/read/resolve.h"
#include "cachestore/space/partial_usage.h"
#include "tools/dataset/locate.h"

struct dataset_search {
	struct browser *browser;
	const struct cs_cache *cache;
	const char *path;
};

struct walk {
	const struct browser *browser;
	bool recursive;
	browser_visit_fn *visit;
	void *arg;
	bool stopped;
	char path[PATH_MAX]; /* of the current name, from the directory where the walk began */
};

static int open_dataset(struct browser *browser, const struct cs_cache *cache, const char *name)
{
	const struct cs_definition *definition = &browser->dataset.definition;
	int rc;

	rc = cs_dataset_read(&browser->dataset, cache, name);
	if (rc < 0)
		return rc;
	rc = cs_index_open(&browser->index, &browser->dataset);
	if (rc < 0)
		return rc;
	rc = cs_slots_open(&browser->slots, &browser->dataset, browser->index.next_id, false);
	if (rc < 0)
		return rc;
	browser->packs = cs_pack_cache_create(CS_PACK_CACHE_SMALL, NULL, NULL);
	if (!browser->packs)
		return -ENOMEM;

	if (cs_grants_apply_to(&browser->index, geteuid()))
		browser->group = cs_shared_group(definition);
	browser->has_live_names = cs_definition_is_in_place(definition) &&
				  !cs_definition_get(definition, CS_KEY_IMMUTABLE, NULL);
	return 0;
}

/* Returns 1, which ends the search, once it has opened the dataset. */
static int open_if_containing(const char *name, void *arg)
{
	const struct dataset_search *search = arg;
	char prefix[PATH_MAX];
	int rc;

	if (!locate_prefix_of(prefix, search->cache, name) || !cs_path_within(search->path, prefix))
		return 0;
	rc = open_dataset(search->browser, search->cache, name);
	return rc < 0 ? rc : 1;
}

int browser_open(struct browser *browser, const struct cs_cache *cache, const char *path)
{
	struct dataset_search search = { .browser = browser, .cache = cache, .path = path };
	int rc;

	*browser = (struct browser){ .group = CS_NO_GROUP };
	rc = cs_cache_each(cache->dir, open_if_containing, &search);
	if (rc < 0)
		return rc;
	return rc > 0 ? 0 : -EXDEV;
}

void browser_close(struct browser *browser)
{
	cs_pack_cache_destroy(browser->packs);
	cs_slots_close(&browser->slots);
	cs_index_close(&browser->index);
}

static bool group_may_list(const struct browser *browser, const struct cs_entry *dir)
{
	if (browser->group == CS_NO_GROUP)
		return true;
	return cs_grants_of(dir, browser->group) == CS_GRANTS_ALL;
}

int browser_find(struct browser *browser, char path[PATH_MAX], struct cs_entry *out)
{
	struct cs_resolver resolver = {
		.index = &browser->index,
		.prefix = cs_definition_get(&browser->dataset.definition, CS_KEY_PREFIX, NULL),
		.group = browser->group,
	};
	const int rc = cs_resolve(&resolver, path);

	if (rc < 0)
		return rc;
	*out = resolver.entry;
	if (!S_ISDIR(out->mode))
		return 0;
	if ((out->flags & CS_ENTRY_REFUSED) || !group_may_list(browser, out))
		return -EACCES;
	return 0;
}

/* The first `length` bytes of `walk->path` are the directory's own path, with its final slash. */
static int walk_directory(struct walk *walk, const struct cs_entry *dir, size_t length)
{
	struct cs_scan scan;
	int rc = cs_scan_dir(&scan, &walk->browser->index, dir->id, 0);

	while (rc > 0 && !walk->stopped) {
		const struct cs_entry *entry = &scan.entry;
		const size_t end = length + scan.name.length;

		/* A fill records no path that is so long, so the index must be damaged. */
		if (end >= sizeof(walk->path))
			return -EBADMSG;
		memcpy(walk->path + length, scan.name.data, scan.name.length);
		walk->path[end] = '\0';
		walk->stopped = !walk->visit(walk->path, entry, walk->arg);

		if (walk->recursive && S_ISDIR(entry->mode) &&
		    group_may_list(walk->browser, entry)) {
			walk->path[end] = '/';
			rc = walk_directory(walk, entry, end + 1);
			if (rc < 0)
				return rc;
		}
		rc = cs_scan_next(&scan);
	}
	return rc < 0 ? rc : 0;
}

int browser_list(struct browser *browser, const struct cs_entry *dir, bool recursive,
		 browser_visit_fn *visit, void *arg)
{
	struct walk walk = {
		.browser = browser,
		.recursive = recursive,
		.visit = visit,
		.arg = arg,
	};

	return walk_directory(&walk, dir, 0);
}

bool browser_is_cached(struct browser *browser, const struct cs_entry *entry)
{
	if (!S_ISREG(entry->mode) || entry->size == 0)
		return true;
	return cs_reader_has(browser->packs, &browser->slots, entry);
}

uint64_t browser_cached_bytes(struct browser *browser, const struct cs_entry *entry)
{
	if (browser_is_cached(browser, entry))
		return entry->size;
	return cs_partial_bytes(&browser->dataset, entry);
}

bool browser_is_live(const struct browser *browser, const struct cs_entry *entry)
{
	return browser->has_live_names && !(entry->flags & CS_ENTRY_BULK);
}
