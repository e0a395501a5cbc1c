/* `larder doctor` checks that jobs on this node will be served. tools/doctor/ has the checks. */
#include "tools/doctor/doctor.h"

#include "tools/cli/command.h"
#include "tools/cli/output/json_line.h"
#include "tools/util/text.h"

static bool print_summary(const struct doctor *doctor)
{
	const unsigned failures = doctor->counts[VERDICT_FAIL];
	const unsigned warnings = doctor->counts[VERDICT_WARN];

	if (doctor->findings)
		return print_json_line(json_pack("{si si so}", "failures", failures, "warnings",
						 warnings, "checks", doctor->findings));
	printf("\n%s, %s\n", text_count(failures, "failure").text,
	       text_count(warnings, "warning").text);
	return true;
}

static int run(const struct options *options)
{
	struct doctor doctor = { 0 };

	if (option_is_on(options, OPTION_JSON))
		doctor.findings = json_array();
	doctor_run(&doctor, options->values[OPTION_CACHE].text);
	if (!print_summary(&doctor))
		return EXIT_FAILURE;
	return doctor.counts[VERDICT_FAIL] > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command command_doctor = {
	.name = "doctor",
	.operands = "",
	.summary = "check that jobs on this node will read from the cache",
	.details =
		"Checks that jobs on this node will read from the cache, and says how to fix each\n"
		"problem that it finds. It looks at the LARDER_ variables, the library in\n"
		"LD_PRELOAD, each dataset and its source, the cache's disks, and the node's\n"
		"limits.\n\n"
		"Run it in the same way as your job: in the same container, and as the same user.\n"
		"The exit status is 1 if any check fails.\n",
	.examples = "Example:\n"
		    "  larder run -- larder doctor\n",
	.scope = SCOPE_ADMIN,
	.usage_status = EXIT_USAGE,
	.run = run,
};
