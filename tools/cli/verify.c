/* larder verify */
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/write/dataset_file.h"
#include "cachestore/write/retired.h"
#include "tools/cli/command.h"
#include "tools/cli/output/verify_report.h"
#include "tools/dataset/locate.h"
#include "tools/fill/fill.h"
#include "tools/ingest/budget.h"
#include "tools/source/link.h"
#include "tools/util/report.h"
#include "tools/verify/checksums.h"

#define CONTAINER(pointer, member)                                                                 \
	((struct check *)((char *)(pointer)-offsetof(struct check, member)))

struct verify {
	const struct options *options;
	struct cs_cache cache;
	json_t *datasets; /* NULL unless the result is JSON */
	size_t count;
	bool all_well;
};

/* Of one dataset. */
struct check {
	struct verify *verify;
	struct cs_fsck audit;
	struct cs_differences differences;
	struct verify_report findings;
	struct cs_dataset dataset;
	struct cs_id_set lost;
	uint64_t lost_cost;
};

static void note_record(struct cs_fsck *audit, const char *path)
{
	verify_report_add(&CONTAINER(audit, audit)->findings, FINDING_RECORD, path,
			  "one of the cache's own files");
}

static void note_file(const char *path, const char *why, void *findings)
{
	verify_report_add(findings, FINDING_DAMAGED, path, why);
}

static void note_change(struct cs_differences *differences, const char *path, enum cs_change change)
{
	verify_report_add(&CONTAINER(differences, differences)->findings,
			  FINDING_ADDED + change - CS_CHANGE_ADDED, path, NULL);
}

static void check_init(struct check *check, struct verify *verify, const char *prefix)
{
	*check = (struct check){ verify,
				 { option_is_on(verify->options, OPTION_REPAIR), note_record },
				 { note_change },
				 { prefix, verify->datasets } };
}

static int check_bytes(struct check *check, const struct cs_index *index)
{
	const struct options *options = check->verify->options;
	struct cs_slots slots = { 0 };
	struct progress progress;
	struct checksums checksums = { index,
				       &slots,
				       &check->audit,
				       options_tuning(options).io != SOURCE_IO_THREADS,
				       &progress,
				       note_file,
				       &check->findings,
				       &check->lost };
	int rc;

	progress_start(&progress, "checked", 0, 0, options_progress_interval(options));
	rc = cs_id_set_init(&check->lost, index->next_id);
	rc = rc ?: cs_slots_open(&slots, &check->dataset, index->next_id, check->audit.repairs);
	rc = rc ?: checksums_check(&checksums);
	progress_stop(&progress);
	check->findings.files = progress.files;
	check->findings.bytes = progress.bytes;
	check->lost_cost = checksums.lost_cost;
	cs_slots_close(&slots);
	return rc;
}

static bool has_declared_sizes(const struct cs_dataset *dataset, const struct cs_index *index)
{
	struct cs_scan scan;
	int rc = cs_definition_get(&dataset->definition, SOURCE_KEY_MANIFEST, NULL)
			 ? cs_scan_all(&scan, index)
			 : 0;

	while (rc > 0 && !(scan.entry.flags & CS_ENTRY_DECLARED))
		rc = cs_scan_next(&scan);
	return rc > 0;
}

static bool check_cached(struct check *check, const char *name)
{
	const char *prefix = check->findings.prefix;
	struct cs_index index = { 0 };
	int rc = cs_fsck_dataset(&check->audit, &check->dataset, &check->verify->cache, name);
	int pin;

	if (rc == -EBADMSG) {
		report("cannot tell how '%s' was filled (give 'larder fill' its source and prefix again)",
		       prefix);
		return false;
	}
	if (rc == 0 && (rc = cs_fsck_records(&check->audit, &check->dataset, &index, &pin)) > 0) {
		check->findings.by_manifest = has_declared_sizes(&check->dataset, &index);
		rc = check_bytes(check, &index);
		close(pin);
	}
	cs_index_close(&index);
	return !report_failed(rc, "verify", prefix);
}

/* Only a repair needs the lease, so a check holds up no fill. */
static bool check_dataset(struct check *check, const char *name)
{
	int lease;
	bool done;

	if (!check->audit.repairs)
		return check_cached(check, name);
	if (!fill_may_write(check->verify->cache.dir, name, check->findings.prefix))
		return false;
	lease = locate_write_lock(&check->verify->cache, name, check->findings.prefix);
	if (lease < 0)
		return false;
	done = check_cached(check, name);
	close(lease);
	return done;
}

static bool follow_source_link(struct cs_definition *definition)
{
	const char *listed = cs_definition_get(definition, CS_KEY_SOURCE, NULL);
	char source[PATH_MAX];

	if (!link_follow(source, definition))
		return false;
	return strcmp(source, listed) == 0 ||
	       !report_failed(cs_definition_replace(definition, CS_KEY_SOURCE, source),
			      "follow the link to", source);
}

/* `request` has only what sets this fill apart. */
static bool run_fill(const struct check *check, struct fill_request *request,
		     struct fill_result *out)
{
	request->cache = &check->verify->cache;
	request->definition = check->dataset.definition;
	request->tuning = options_tuning(check->verify->options);
	request->progress_interval = options_progress_interval(check->verify->options);
	request->cache_size = -1;
	request->measures_again = true;
	return (request->no_list || follow_source_link(&request->definition)) &&
	       fill_run(request, out);
}

static bool compare(struct check *check)
{
	struct fill_request request = { .index_only = true, .differences = &check->differences };

	if (check->audit.needs_listing) {
		report("cannot compare '%s' with its source: it has to be listed afresh",
		       check->findings.prefix);
		return true;
	}
	return check->findings.compared = run_fill(check, &request, &(struct fill_result){ 0 });
}

static bool repair(struct check *check)
{
	const bool lists =
		check->audit.needs_listing || verify_report_changes(&check->findings) > 0;
	struct fill_request request = { .no_list = !lists,
					.only = lists ? NULL : &check->lost,
					.only_cost = check->lost_cost };
	const char *prefix = check->findings.prefix;
	struct fill_result result = { 0 };

	if (check->audit.needs_listing && cs_pin_any(&check->dataset))
		report("cannot build '%s' anew while a job has it pinned (repair it when that has ended)",
		       prefix);
	else if (!run_fill(check, &request, &result))
		report("'%s' lacks what was damaged or changed (run 'larder fill' with that prefix to get it)",
		       prefix);
	else if (!lists && result.limit)
		report("'%s' has no damage left, but --%s leaves no room to fetch it all again",
		       prefix, budget_limit_name(result.limit));
	else
		check->findings.repaired = true;
	return check->findings.repaired;
}

static bool has_faults(const struct verify_report *findings)
{
	return verify_report_damage(findings) + verify_report_changes(findings) > 0;
}

static void verify_dataset(struct verify *verify, const char *name, const char *prefix)
{
	struct check check;
	struct verify_report *findings = &check.findings;

	check_init(&check, verify, prefix);
	findings->failed = !check_dataset(&check, name) ||
			   (option_is_on(verify->options, OPTION_SOURCE) && !compare(&check)) ||
			   (check.audit.repairs && has_faults(findings) && !repair(&check));
	cs_id_set_release(&check.lost);

	verify->count++;
	verify->all_well &= !findings->failed && (findings->repaired || !has_faults(findings));
	if (verify->datasets)
		json_array_append_new(verify->datasets, verify_report_json(findings));
	else
		verify_report_print_summary(findings);
	fflush(stdout);
	if (!check.audit.repairs && verify_report_damage(findings) > 0)
		report("'larder verify --repair' mends '%s'", prefix);
}

static int verify_listed(const char *name, void *arg)
{
	struct verify *verify = arg;
	char prefix[PATH_MAX];

	if (locate_prefix_of(prefix, &verify->cache, name))
		verify_dataset(verify, name, prefix);
	return 0;
}

/* Returns what was found, for the JSON. */
static json_t *verify_cache_file(struct verify *verify, bool *usable)
{
	struct check check;
	int rc;

	check_init(&check, verify, NULL);
	rc = cs_fsck_cache(&check.audit, verify->cache.dir);
	if (rc == -EPROTO)
		report("cannot read '%s/cache': %s; or it is damaged, and can be deleted",
		       verify->cache.dir, cs_strerror(rc));
	else if (!report_failed(rc, "verify", verify->cache.dir) &&
		 verify_report_damage(&check.findings) > 0)
		report("the cache has lost its --cache-size, if it had one (%sgive it to a fill again)",
		       check.audit.repairs ? "" : "run 'larder verify --repair', and ");
	*usable = rc == 0;
	verify->all_well =
		rc == 0 && (check.audit.repairs || verify_report_damage(&check.findings) == 0);
	return verify->datasets ? verify_report_json(&check.findings) : NULL;
}

static int run(const struct options *options)
{
	const char *operand = options->operands[0];
	char name[CS_NAME_MAX], prefix[PATH_MAX];
	struct verify verify = { options };
	json_t *own_findings;
	bool usable;

	if (!locate_cache(&verify.cache, options->values[OPTION_CACHE].text) ||
	    !locate_existing(&verify.cache) ||
	    ((option_is_on(options, OPTION_REPAIR) || option_is_on(options, OPTION_SOURCE)) &&
	     !locate_may_write(&verify.cache)) ||
	    (operand && !locate_any_dataset(name, prefix, &verify.cache, operand)))
		return EXIT_FAILURE;
	command_prepare_process();
	verify.datasets = option_is_on(options, OPTION_JSON) ? json_array() : NULL;
	own_findings = verify_cache_file(&verify, &usable);
	if (usable && operand)
		verify_dataset(&verify, name, prefix);
	else if (usable && report_failed(cs_cache_each(verify.cache.dir, verify_listed, &verify),
					 "read the cache", verify.cache.dir))
		verify.all_well = false;

	if (verify.datasets)
		verify.all_well &= command_print_json(
			json_pack("{sb so so}", "sound", verify.all_well, "findings", own_findings,
				  "datasets", verify.datasets));
	else if (usable && verify.count == 0)
		report("the cache '%s' has no datasets", verify.cache.dir);
	return verify.all_well ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_verify = {
	.name = "verify",
	.operands = "[PREFIX]",
	.summary = "check the cache for damage, or compare it with the source",
	.details =
		"Checks every cached file against its checksum, checks the cache's own records,\n"
		"and names whatever is damaged. It checks all datasets, or only the one that jobs\n"
		"read at the path PREFIX. Jobs and fills may keep running meanwhile.\n\n"
		"The options from --jobs to --retries below control requests to the source, so\n"
		"they need --source or --repair.\n\n"
		"The exit status is 1 if it found damage, or a change at the source, that it did\n"
		"not repair.\n\n"
		"Examples:\n"
		"  larder verify --repair\n"
		"  larder verify /data/coco --source\n",
	.scope = SCOPE_ADMIN | SCOPE_VERIFY,
	.max_operands = 1,
	.usage_status = EXIT_USAGE,
	.run = run,
};
