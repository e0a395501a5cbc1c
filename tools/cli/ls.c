/* `larder ls` prints the names that tools/dataset/browser.c finds in a dataset's index. */
#include <errno.h>

#include "tools/cli/command.h"
#include "tools/dataset/browser.h"
#include "tools/dataset/locate.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

struct ls {
	struct browser browser;
	bool only_uncached, recursive, as_json, with_kind, with_nul;
	uint64_t printed; /* the number of names so far */
};

static const char *kind_of(const struct ls *ls, const struct cs_entry *entry)
{
	return browser_is_live(&ls->browser, entry) ? "live" : "bulk";
}

static const char *type_of(const struct cs_entry *entry)
{
	if (S_ISDIR(entry->mode))
		return "directory";
	if (S_ISLNK(entry->mode))
		return "link";
	return "file";
}

/* The array is printed an item at a time, because it may have millions of them. */
static void print_json_item(struct ls *ls, const char *path, const struct cs_entry *entry)
{
	const uint64_t cached_bytes = browser_cached_bytes(&ls->browser, entry);
	/* clang-format off */
	json_t *object = json_pack("{so ss ss sI sI sb sI}",
				   "path", text_json(path),
				   "type", type_of(entry),
				   "kind", kind_of(ls, entry),
				   "size", (json_int_t)entry->size,
				   "mtime", (json_int_t)entry->mtime.tv_sec,
				   "cached", browser_is_cached(&ls->browser, entry),
				   "cached_bytes", (json_int_t)cached_bytes);
	/* clang-format on */

	fputs(ls->printed > 0 ? ",\n" : "\n", stdout);
	json_dumpf(object, stdout, JSON_ENSURE_ASCII);
	json_decref(object);
}

static void print_line(const struct ls *ls, const char *path, const struct cs_entry *entry)
{
	if (ls->with_kind)
		printf("%s ", kind_of(ls, entry));
	if (ls->with_nul)
		fputs(path, stdout);
	else
		report_escaped(stdout, path);
	putchar(ls->with_nul ? '\0' : '\n');
}

/* Returns false, to stop the listing, once stdout has failed. */
static bool print_name(const char *path, const struct cs_entry *entry, void *arg)
{
	struct ls *ls = arg;

	if (ls->only_uncached && browser_is_cached(&ls->browser, entry))
		return true;
	if (ls->as_json)
		print_json_item(ls, path, entry);
	else
		print_line(ls, path, entry);
	ls->printed++;
	return !ferror(stdout);
}

static int list_path(struct ls *ls, char path[PATH_MAX], const char *operand)
{
	struct cs_entry entry;
	int rc = browser_find(&ls->browser, path, &entry);

	if (rc < 0)
		return rc;
	if (ls->as_json)
		putchar('[');
	if (S_ISDIR(entry.mode))
		rc = browser_list(&ls->browser, &entry, ls->recursive, print_name, ls);
	else
		print_name(operand, &entry, ls);
	/* After an error the array stays open, so that no parser takes it for complete. */
	if (ls->as_json && rc == 0)
		puts(ls->printed > 0 ? "\n]" : "]");
	return rc;
}

static int run(const struct options *options)
{
	const char *operand = options->operands[0];
	const bool only_uncached = option_is_on(options, OPTION_UNCACHED);
	struct ls ls = {
		.only_uncached = only_uncached,
		.recursive = only_uncached || option_is_on(options, OPTION_RECURSIVE),
		.as_json = option_is_on(options, OPTION_JSON),
		.with_kind = option_is_on(options, OPTION_KIND),
		.with_nul = option_is_on(options, OPTION_NULL),
	};
	struct cs_cache cache = { 0 };
	char path[PATH_MAX];
	int rc;

	if (!locate_cache(&cache, options->values[OPTION_CACHE].text) || !locate_existing(&cache))
		return EXIT_FAILURE;
	if (!locate_path(path, &cache, operand))
		return EXIT_FAILURE;

	rc = browser_open(&ls.browser, &cache, path);
	if (rc == 0)
		rc = list_path(&ls, path, operand);
	if (rc == -EXDEV)
		report("cannot list '%s': it lies in no dataset of the cache '%s' ('larder status' lists them)",
		       path, cache.dir);
	else if (rc == -EBADMSG)
		report("cannot list '%s': %s (run 'larder verify --repair')", operand,
		       cs_strerror(rc));
	else
		report_failed(rc, "list", operand);
	browser_close(&ls.browser);
	return rc == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_ls = {
	.name = "ls",
	.operands = "PATH",
	.summary = "list a directory of a dataset, without contacting the source",
	.details =
		"Lists the names in PATH, a directory of a dataset, as the last 'larder fill'\n"
		"found them. It reads only the cache, and does not contact the source.\n\n"
		"Names are printed relative to PATH. So if PATH is the top of a dataset, you can\n"
		"give the output of --recursive or --uncached to 'larder fill --order'.\n",
	.examples = "Examples:\n"
		    "  larder ls /data/coco/train2017\n"
		    "  larder ls --kind /mnt/nfs/imagenet\n"
		    "  larder ls --uncached /data/coco | wc -l\n",
	.scope = SCOPE_ADMIN | SCOPE_LS,
	.min_operands = 1,
	.max_operands = 1,
	.usage_status = EXIT_USAGE,
	.run = run,
};
