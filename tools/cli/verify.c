/* `larder verify` checks and repairs the cache. tools/verify/verify.c does the work. */
#include "tools/verify/verify.h"

#include "tools/cli/command.h"
#include "tools/cli/output/json_line.h"
#include "tools/cli/output/verify_report.h"
#include "tools/dataset/locate.h"
#include "tools/util/process.h"
#include "tools/util/report.h"

struct verify_command {
	struct verify_request request;
	/* These two JSON arrays are NULL without --json. */
	json_t *cache_findings;
	json_t *datasets;
	size_t dataset_count;
	bool all_passed;
};

/* Returns whether the datasets can be checked. */
static bool check_cache_file(struct verify_command *command)
{
	struct verify_report output = { .findings = command->cache_findings };
	struct verify_request request = command->request;
	struct verify_result result;

	request.arg = &output;
	verify_cache_file(&request, &result);
	if (!verify_passed(&result))
		command->all_passed = false;
	return !result.failed;
}

static void check_dataset(struct verify_command *command, const char *name, const char *prefix)
{
	struct verify_report output = { .prefix = prefix };
	struct verify_request request = command->request;
	struct verify_result result;

	if (command->datasets)
		output.findings = json_array();
	request.arg = &output;
	verify_dataset(&request, name, prefix, &result);
	command->dataset_count++;
	if (!verify_passed(&result))
		command->all_passed = false;

	if (command->datasets)
		json_array_append_new(command->datasets, verify_report_json(&output, &result));
	else
		verify_report_print_summary(&output, &result);
	fflush(stdout);
	if (!request.repair && verify_count_damage(&result) > 0)
		report("run 'larder verify --repair' to repair '%s'", prefix);
}

static int check_if_visible(const char *name, void *arg)
{
	struct verify_command *command = arg;
	char prefix[PATH_MAX];

	if (locate_prefix_of(prefix, command->request.cache, name))
		check_dataset(command, name, prefix);
	return 0;
}

static void check_all_datasets(struct verify_command *command)
{
	const char *dir = command->request.cache->dir;
	const int rc = cs_cache_each(dir, check_if_visible, command);

	if (report_failed(rc, "read the cache", dir))
		command->all_passed = false;
	if (command->dataset_count == 0 && !command->datasets)
		report("the cache '%s' has no datasets", dir);
}

static bool print_json(const struct verify_command *command)
{
	return print_json_line(json_pack("{sb so so}", "sound", command->all_passed, "findings",
					 command->cache_findings, "datasets", command->datasets));
}

static int run(const struct options *options)
{
	const char *operand = options->operands[0];
	char name[CS_NAME_MAX], prefix[PATH_MAX];
	struct cs_cache cache = { 0 };
	struct verify_command command = {
		.request.cache = &cache,
		.request.repair = option_is_on(options, OPTION_REPAIR),
		.request.compare = option_is_on(options, OPTION_SOURCE),
		.request.tuning = options_tuning(options),
		.request.progress_interval = options_progress_interval(options),
		.request.found = verify_report_add,
		.all_passed = true,
	};
	const bool runs_fills = command.request.repair || command.request.compare;

	if (!locate_cache(&cache, options->values[OPTION_CACHE].text) || !locate_existing(&cache))
		return EXIT_FAILURE;
	if (runs_fills && !locate_may_write(&cache))
		return EXIT_FAILURE;
	if (operand && !locate_any_dataset(name, prefix, &cache, operand))
		return EXIT_FAILURE;

	process_prepare_for_io();
	if (option_is_on(options, OPTION_JSON)) {
		command.cache_findings = json_array();
		command.datasets = json_array();
	}
	if (check_cache_file(&command)) {
		if (operand)
			check_dataset(&command, name, prefix);
		else
			check_all_datasets(&command);
	}
	if (command.datasets && !print_json(&command))
		return EXIT_FAILURE;
	return command.all_passed ? EXIT_SUCCESS : EXIT_FAILURE;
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
		"not repair.\n",
	.examples = "Examples:\n"
		    "  larder verify --repair\n"
		    "  larder verify /data/coco --source\n",
	.scope = SCOPE_ADMIN | SCOPE_VERIFY,
	.max_operands = 1,
	.usage_status = EXIT_USAGE,
	.run = run,
};
