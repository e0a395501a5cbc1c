/*
 * Looks at the names in a dataset from its index alone, for `larder ls`. A user who reads a shared
 * dataset through its group sees only what that group may see.
 *
 * Errors: a negative errno. Nothing here prints.
 */
#ifndef TOOLS_DATASET_BROWSER_H
#define TOOLS_DATASET_BROWSER_H

#include "cachestore/host/read/index.h"
#include "cachestore/host/read/slots.h"

/* The fields are private. */
struct browser {
	struct cs_dataset dataset;
	struct cs_index index;
	struct cs_slots slots;
	struct cs_pack_cache *packs;
	gid_t group; /* the group whose grants limit what is shown, or CS_NO_GROUP */
	bool has_live_names;
};

/*
 * Opens the dataset that contains `path`, which comes from locate_path(). -EXDEV: the path lies in
 * no dataset. The cache must outlive the browser. Call browser_close() even if this fails.
 */
int browser_open(struct browser *browser, const struct cs_cache *cache, const char *path);
void browser_close(struct browser *browser);

/*
 * Finds what `path` names, following links. -EACCES: it is a directory that may not be listed.
 * -EXDEV: it leads out of the dataset, and `path` has been replaced with where it leads.
 */
int browser_find(struct browser *browser, char path[PATH_MAX], struct cs_entry *out);

/* Takes a name, with its path from the directory that is being listed. Returns false to stop. */
typedef bool browser_visit_fn(const char *path, const struct cs_entry *entry, void *arg);

/* Visits the names in a directory. If `recursive`, each subdirectory is followed by its own. */
int browser_list(struct browser *browser, const struct cs_entry *dir, bool recursive,
		 browser_visit_fn *visit, void *arg);

/* Returns whether a name's bytes are cached. A name that has no bytes counts as cached. */
bool browser_is_cached(struct browser *browser, const struct cs_entry *entry);
/* Returns how many of a name's `size` bytes are cached. A large file may have only some. */
uint64_t browser_cached_bytes(struct browser *browser, const struct cs_entry *entry);
/* Returns whether a job checks this name at the source each time it uses it. */
bool browser_is_live(const struct browser *browser, const struct cs_entry *entry);

#endif
