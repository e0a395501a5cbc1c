/* larder ls */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/read/source.h"
#include "cachestore/read/file_reader.h"
#include "cachestore/read/resolve.h"
#include "tools/cli/command.h"
#include "tools/dataset/locate.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

struct ls {
	struct cs_cache cache;
	struct cs_dataset dataset;
	struct cs_index index;
	struct cs_slots slots;
	struct cs_pack_cache *packs;
	bool uncached, recursive, as_json, with_kind, with_nul;
	bool has_live_names;
	gid_t group; /* whose grants limit what is shown, or CS_NO_GROUP */
	uint64_t shown;
	char path[PATH_MAX]; /* from the directory that is being listed */
};

/* A member of the group that the dataset is shared with sees only what the group may. */
static gid_t limiting_group(const struct ls *ls)
{
	if (!cs_grants_apply_to(&ls->index, geteuid()))
		return CS_NO_GROUP;
	return cs_shared_group(&ls->dataset.definition);
}

static bool may_list(const struct ls *ls, const struct cs_entry *entry)
{
	if (!S_ISDIR(entry->mode))
		return false;
	return ls->group == CS_NO_GROUP || cs_grants_of(entry, ls->group) == CS_GRANTS_ALL;
}

static bool is_cached(struct ls *ls, const struct cs_entry *entry)
{
	if (!S_ISREG(entry->mode) || entry->size == 0)
		return true;
	return cs_reader_has(ls->packs, &ls->slots, entry);
}

static const char *kind_of(const struct ls *ls, const struct cs_entry *entry)
{
	return ls->has_live_names && !(entry->flags & CS_ENTRY_BULK) ? "live" : "bulk";
}

static void print_json(struct ls *ls, const struct cs_entry *entry)
{
	const char *type = S_ISDIR(entry->mode)	  ? "directory"
			   : S_ISLNK(entry->mode) ? "link"
						  : "file";
	json_t *object =
		json_pack("{so ss ss sI sI sb}", "path", text_json(ls->path), "type", type, "kind",
			  kind_of(ls, entry), "size", (json_int_t)entry->size, "mtime",
			  (json_int_t)entry->mtime.tv_sec, "cached", is_cached(ls, entry));

	fputs(ls->shown > 0 ? ",\n" : "\n", stdout);
	json_dumpf(object, stdout, JSON_ENSURE_ASCII);
	json_decref(object);
}

static void show(struct ls *ls, const struct cs_entry *entry)
{
	if (ls->uncached && is_cached(ls, entry))
		return;
	if (ls->with_kind && !ls->as_json)
		printf("%s ", kind_of(ls, entry));
	if (ls->as_json)
		print_json(ls, entry);
	else if (ls->with_nul)
		fputs(ls->path, stdout);
	else
		report_escaped(stdout, ls->path);
	if (!ls->as_json)
		putchar(ls->with_nul ? '\0' : '\n');
	ls->shown++;
}

/* Its own path takes the first `length` bytes. */
static int list(struct ls *ls, const struct cs_entry *dir, size_t length)
{
	struct cs_scan scan;
	int rc = cs_scan_dir(&scan, &ls->index, dir->id, 0);

	while (rc > 0 && !ferror(stdout)) {
		const size_t end = length + scan.name.length;

		if (end >= sizeof(ls->path))
			return -EBADMSG;
		*(char *)mempcpy(ls->path + length, scan.name.data, scan.name.length) = '\0';
		show(ls, &scan.entry);
		ls->path[end] = '/';
		rc = (ls->recursive && may_list(ls, &scan.entry) ? list(ls, &scan.entry, end + 1)
								 : 0)
			     ?: cs_scan_next(&scan);
	}
	return rc < 0 ? rc : 0;
}

struct search {
	struct ls *ls;
	const char *path;
};

static int open_if_holder(const char *name, void *arg)
{
	const struct search *search = arg;
	struct ls *ls = search->ls;
	char prefix[PATH_MAX];
	int rc;

	if (!locate_prefix_of(prefix, &ls->cache, name) || !cs_path_within(search->path, prefix))
		return 0;
	rc = cs_dataset_read(&ls->dataset, &ls->cache, name);
	if (rc == 0)
		rc = cs_index_open(&ls->index, &ls->dataset);
	if (rc == 0)
		rc = cs_slots_open(&ls->slots, &ls->dataset, ls->index.next_id, false);
	if (rc != 0)
		return rc;
	ls->packs = cs_pack_cache_create(CS_PACK_CACHE_SMALL, NULL, NULL);
	return ls->packs ? 1 : -ENOMEM;
}

static bool has_live_names(const struct cs_definition *definition)
{
	return cs_definition_is_in_place(definition) &&
	       !cs_definition_get(definition, CS_KEY_IMMUTABLE, NULL);
}

static int list_path(struct ls *ls, char path[PATH_MAX], const char *operand)
{
	struct cs_resolver resolver = {
		.index = &ls->index,
		.prefix = cs_definition_get(&ls->dataset.definition, CS_KEY_PREFIX, NULL),
		.group = limiting_group(ls),
	};
	int rc = cs_resolve(&resolver, path);
	const struct cs_entry entry = resolver.entry;

	ls->group = resolver.group;
	ls->has_live_names = has_live_names(&ls->dataset.definition);
	if (rc < 0)
		return rc;
	if (S_ISDIR(entry.mode) && ((entry.flags & CS_ENTRY_REFUSED) || !may_list(ls, &entry)))
		return -EACCES;
	if (ls->as_json)
		putchar('[');
	if (S_ISDIR(entry.mode)) {
		rc = list(ls, &entry, 0);
	} else {
		snprintf(ls->path, sizeof(ls->path), "%s", operand);
		show(ls, &entry);
	}
	if (ls->as_json && rc == 0)
		puts(ls->shown > 0 ? "\n]" : "]");
	return rc;
}

static int run(const struct options *options)
{
	const char *operand = options->operands[0];
	char path[PATH_MAX];
	struct ls ls = {
		.uncached = option_is_on(options, OPTION_UNCACHED),
		.recursive = option_is_on(options, OPTION_UNCACHED) ||
			     option_is_on(options, OPTION_RECURSIVE),
		.as_json = option_is_on(options, OPTION_JSON),
		.with_kind = option_is_on(options, OPTION_KIND),
		.with_nul = option_is_on(options, OPTION_NULL),
	};
	int found, rc;

	if (!locate_cache(&ls.cache, options->values[OPTION_CACHE].text) ||
	    !locate_existing(&ls.cache) || !locate_path(path, &ls.cache, operand))
		return EXIT_FAILURE;
	found = cs_cache_each(ls.cache.dir, open_if_holder, &(struct search){ &ls, path });
	rc = found > 0 ? list_path(&ls, path, operand) : found;
	if (found == 0 || rc == -EXDEV)
		report("cannot list '%s': it lies in no dataset of the cache '%s' ('larder status' lists them)",
		       path, ls.cache.dir);
	else
		report_failed(rc, "list", operand);
	cs_pack_cache_destroy(ls.packs);
	cs_slots_close(&ls.slots);
	cs_index_close(&ls.index);
	return found > 0 && rc == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_ls = {
	.name = "ls",
	.operands = "PATH",
	.summary = "list a directory of a dataset, without contacting the source",
	.details =
		"Lists the names in PATH, a directory of a dataset, as the last 'larder fill'\n"
		"found them. It reads only the cache, and does not contact the source.\n\n"
		"Names are printed relative to PATH. So if PATH is the top of a dataset, you can\n"
		"give the output of --recursive or --uncached to 'larder fill --order'.\n\n"
		"Examples:\n"
		"  larder ls /data/coco/train2017\n"
		"  larder ls --kind /mnt/nfs/imagenet\n"
		"  larder ls --uncached /data/coco | wc -l\n",
	.scope = SCOPE_ADMIN | SCOPE_LS,
	.min_operands = 1,
	.max_operands = 1,
	.usage_status = EXIT_USAGE,
	.run = run,
};
