/* larder run */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/cli/command.h"
#include "tools/job/launch.h"
#include "tools/job/pin.h"
#include "tools/job/supervise.h"
#include "tools/util/program.h"
#include "tools/util/report.h"

/* As env(1) has them, so that they are unlikely to be the command's own. */
enum {
	EXIT_CANNOT_START = 125,
	EXIT_CANNOT_EXECUTE = 126,
	EXIT_NOT_FOUND = 127
};

static bool set_variable(const char *name, const char *value, void *unused)
{
	(void)unused;
	return !report_failed(setenv(name, value, 1) == 0 ? 0 : -errno, "set", name);
}

static int run(const struct options *options)
{
	const char *name = options->operands[0], *obstacle;
	int rc;

	if (!launch_each_variable(options, set_variable, NULL) ||
	    (option_is_on(options, OPTION_PIN) && !pin_datasets(options)))
		return EXIT_CANNOT_START;
	obstacle = program_preload_obstacle(name);
	if (obstacle)
		report("warning: '%s' %s, so it will not read through the cache", name, obstacle);
	if (option_is_on(options, OPTION_REPORT) && !supervise_job(options))
		return EXIT_CANNOT_START;
	execvp(name, options->operands);
	rc = -errno;
	report_failed(rc, "run", name);
	return rc == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

const struct command command_run = {
	.name = "run",
	.operands = "[--] COMMAND [ARG]...",
	.summary = "run a command that reads through the cache",
	.details =
		"Sets LD_PRELOAD and LARDER_CACHE, then becomes COMMAND. The exit status is the\n"
		"command's, or 125 if larder failed, 126 if the command cannot be run, and 127\n"
		"if it was not found.\n\n"
		"Example:\n"
		"  larder run --report -- python train.py --data /mnt/nfs/imagenet\n",
	.scope = SCOPE_RUN | SCOPE_JOB,
	.min_operands = 1,
	.max_operands = INT_MAX,
	.usage_status = EXIT_CANNOT_START,
	.run = run,
};
