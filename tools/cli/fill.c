/* larder fill */
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tools/cli/command.h"
#include "tools/fill/fill.h"
#include "tools/fill/layout.h"
#include "tools/util/clock.h"
#include "tools/util/path.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

/* These belong to the dataset, and are stored in its definition under their own names. */
static const enum option_id defining_options[] = { OPTION_INCLUDE, OPTION_EXCLUDE,
						   OPTION_FOLLOW_LINKS, OPTION_IMMUTABLE };

/* An option that is not given keeps the value that it has in `known`. */
static int define_option(struct cs_definition *definition, const struct options *options,
			 enum option_id id, const struct cs_definition *known)
{
	const struct option_value *value = &options->values[id];
	const char *key = option_name(id), *kept = NULL;
	int rc = 0;

	while (!value->text && rc == 0 && (kept = cs_definition_get(known, key, kept)))
		rc = cs_definition_add(definition, key, kept);
	for (char **item = value->items; item && *item && rc == 0; item++)
		rc = cs_definition_add(definition, key, *item);
	return rc == 0 && option_is_on(options, id) ? cs_definition_add(definition, key, "1") : rc;
}

static bool define(struct cs_definition *definition, const struct options *options,
		   const char *source, const char *prefix, const struct cs_definition *known)
{
	int rc = cs_definition_add(definition, CS_KEY_PREFIX, prefix);

	if (rc == 0)
		rc = cs_definition_add(definition, CS_KEY_SOURCE, source);
	for (size_t i = 0; rc == 0 && i < sizeof(defining_options) / sizeof(*defining_options); i++)
		rc = define_option(definition, options, defining_options[i], known);
	if (rc < 0)
		report("too many patterns: together they may take %d KiB", CS_DEFINITION_MAX >> 10);
	return rc == 0;
}

static bool resolve(char out[PATH_MAX], const char *operand)
{
	if (strstr(operand, "://")) {
		report("cannot fill '%s': a source must be a mounted directory, and a prefix a path",
		       operand);
		return false;
	}
	return !report_failed(path_canonical(out, operand), "resolve", operand);
}

/* Leaves the definition empty if there is no such dataset, or none that can be read. */
static bool read_known(struct cs_dataset *known, const char *cache, const char *prefix)
{
	char name[CS_NAME_MAX];
	int rc;

	cs_cache_name_of(name, prefix);
	rc = cs_dataset_read(known, cache, name);
	if (rc == -EBADMSG)
		report("cannot tell how '%s' was filled: %s (give its source and prefix again)",
		       prefix, cs_strerror(rc));
	else if (rc == -EPROTO)
		report_failed(rc, "open the dataset", prefix);
	return rc != -EBADMSG && rc != -EPROTO;
}

static bool define_dataset(struct fill_request *request, const struct options *options)
{
	const bool alone = options->operand_count == 1;
	char given[PATH_MAX], prefix[PATH_MAX];
	struct cs_dataset known = { 0 };
	const char *source;

	if (!resolve(given, options->operands[0]) || !resolve(prefix, options->operands[!alone]))
		return false;
	/* Without a new listing, the options must stay those of the last one. */
	if ((alone || request->no_list) && !read_known(&known, request->cache, prefix))
		return false;
	source = alone ? cs_definition_get(&known.definition, CS_KEY_SOURCE, NULL) : NULL;
	if (!source)
		source = given;
	return layout_is_sound(request->cache, source, prefix) &&
	       define(&request->definition, options, source, prefix, &known.definition);
}

static void print_summary(const char *prefix, const struct fill_result *result, double seconds)
{
	const struct cs_changes *changes = &result->changes;

	report_escaped(stdout, prefix);
	printf(": %s, %s", text_count(result->totals.files, "file").text,
	       text_size((double)result->totals.bytes).text);
	if (result->waited) {
		printf("; filled by another process in %s", text_duration(seconds).text);
	} else {
		printf(" (%" PRIu64 " new, %" PRIu64 " changed, %" PRIu64 " removed)",
		       changes->added, changes->changed, changes->removed);
		printf("; fetched %s, %s in %s", text_count(result->fetched_files, "file").text,
		       text_size((double)result->fetched_bytes).text, text_duration(seconds).text);
	}
	if (result->fetched_bytes > 0)
		printf(" (%s/s)", text_size((double)result->fetched_bytes / seconds).text);
	if (result->failed_files > 0)
		printf("; %" PRIu64 " failed", result->failed_files);
	if (result->missing_files > result->failed_files)
		printf("; %s not cached", text_count(result->missing_files, "file").text);
	putchar('\n');
}

static bool print_json(const char *prefix, const char *source, const struct fill_result *result,
		       double seconds)
{
	const struct {
		const char *name;
		uint64_t value;
	} counts[] = {
		{ "files", result->totals.files },
		{ "directories", result->totals.directories },
		{ "bytes", result->totals.bytes },
		{ "added_files", result->changes.added },
		{ "changed_files", result->changes.changed },
		{ "removed_files", result->changes.removed },
		{ "skipped_files", result->skipped },
		{ "links_leaving", result->links_leaving },
		{ "fetched_files", result->fetched_files },
		{ "fetched_bytes", result->fetched_bytes },
		{ "failed_files", result->failed_files },
		{ "missing_files", result->missing_files },
		{ "missing_bytes", result->missing_bytes },
	};
	char snapshot[2 * sizeof(result->totals.digest) + 1];
	json_t *object;

	for (size_t i = 0; i < sizeof(result->totals.digest); i++)
		sprintf(snapshot + 2 * i, "%02x", result->totals.digest[i]);
	object =
		json_pack("{so so ss sb sb ss sf}", "prefix", text_json(prefix), "source",
			  text_json(source), "snapshot", snapshot, "published", result->changes.any,
			  "waited", result->waited, "engine", result->engine, "seconds", seconds);
	for (size_t i = 0; object && i < sizeof(counts) / sizeof(*counts); i++)
		json_object_set_new(object, counts[i].name,
				    json_integer((json_int_t)counts[i].value));
	return command_print_json(object);
}

static bool print_result(const struct options *options, const struct fill_request *request,
			 const struct fill_result *result, double seconds)
{
	const char *prefix = cs_definition_get(&request->definition, CS_KEY_PREFIX, NULL);
	const char *source = cs_definition_get(&request->definition, CS_KEY_SOURCE, NULL);

	if (result->links_leaving > 0 &&
	    !cs_definition_get(&request->definition, SOURCE_KEY_FOLLOW_LINKS, NULL))
		report("%s %s the dataset (--follow-links would cache the targets)",
		       text_count(result->links_leaving, "link").text,
		       result->links_leaving == 1 ? "leaves" : "leave");
	if (option_is_on(options, OPTION_JSON))
		return print_json(prefix, source, result, seconds);
	if (!option_is_on(options, OPTION_QUIET))
		print_summary(prefix, result, seconds);
	return true;
}

/* With stderr closed, a pack could take its number, and then our messages. */
static void occupy_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/", O_PATH);
}

static void prepare_process(void)
{
	struct rlimit files;

	occupy_standard_descriptors();
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	/* A limit on file size is then an error like a full disk. */
	signal(SIGXFSZ, SIG_IGN);
	/* Buffers are reused rather than faulted in afresh for each file. */
	mallopt(M_MMAP_THRESHOLD, 16 << 20);
	mallopt(M_TRIM_THRESHOLD, 256 << 20);
}

static int run(const struct options *options)
{
	const struct option_value *values = options->values;
	const double started = clock_now();
	char cache[CS_CACHE_PATH_MAX];
	struct fill_result result;
	struct fill_request request = {
		.cache = cache,
		.tuning.jobs = (unsigned)values[OPTION_JOBS].number,
		.tuning.retries = (unsigned)values[OPTION_RETRIES].number,
		.tuning.io = (enum source_io)values[OPTION_IO].number,
		.force = option_is_on(options, OPTION_FORCE),
		.verify = option_is_on(options, OPTION_VERIFY),
		.index_only = option_is_on(options, OPTION_INDEX_ONLY),
		.no_list = option_is_on(options, OPTION_NO_LIST),
	};
	bool done;

	if (request.index_only && request.no_list) {
		report("--index-only and --no-list together leave nothing to do");
		return EXIT_USAGE;
	}
	if (!option_is_on(options, OPTION_QUIET))
		request.progress_interval = values[OPTION_PROGRESS_INTERVAL].number;
	if (!options_find_cache(options, cache) || !define_dataset(&request, options))
		return EXIT_FAILURE;

	prepare_process();
	done = fill_run(&request, &result);
	if (result.surveyed && !print_result(options, &request, &result, clock_now() - started))
		done = false;
	return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_fill = {
	.name = "fill",
	.operands = "SOURCE [PREFIX]",
	.summary = "cache a directory, or bring its cached copy up to date",
	.details =
		"Caches the directory SOURCE, to be served at PREFIX, or else at its own path.\n"
		"Given only the prefix of a known dataset, it keeps that dataset's source and\n"
		"filters, and fetches only what has changed. It is safe to interrupt, to repeat,\n"
		"and to start from many processes at once.\n\n"
		"Example:\n"
		"  larder fill /mnt/nfs/imagenet --exclude '*.xml'\n",
	.scope = SCOPE_FILL,
	.least_operands = 1,
	.most_operands = 2,
	.usage_status = EXIT_USAGE,
	.run = run,
};
