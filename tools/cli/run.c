/* `larder run` sets up a job's environment with tools/job/, and then executes the job. */
#include <errno.h>
#include <unistd.h>

#include "tools/cli/command.h"
#include "tools/job/launch.h"
#include "tools/job/pin.h"
#include "tools/job/supervise.h"
#include "tools/util/program.h"
#include "tools/util/report.h"

/* These are the statuses that env(1) uses, so the job is unlikely to use them itself. */
enum {
	EXIT_CANNOT_START = 125,
	EXIT_CANNOT_EXECUTE = 126,
	EXIT_NOT_FOUND = 127
};

static bool set_variable(const char *name, const char *value, void *unused)
{
	(void)unused;
	if (setenv(name, value, 1) != 0) {
		report_failed(-errno, "set", name);
		return false;
	}
	return true;
}

static int run(const struct options *options)
{
	const char *program = options->operands[0];
	const char *obstacle;
	int rc;

	if (!launch_each_variable(options, set_variable, NULL))
		return EXIT_CANNOT_START;
	if (option_is_on(options, OPTION_PIN) && !pin_datasets(options))
		return EXIT_CANNOT_START;
	obstacle = program_preload_obstacle(program);
	if (obstacle)
		report("warning: '%s' %s, so it will not read through the cache", program,
		       obstacle);
	/* With --report, this forks, and only the child goes on. */
	if (option_is_on(options, OPTION_REPORT) && !supervise_job(options))
		return EXIT_CANNOT_START;

	execvp(program, options->operands);
	rc = -errno;
	report_failed(rc, "run", program);
	return rc == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

const struct command command_run = {
	.name = "run",
	.operands = "[--] COMMAND [ARG]...",
	.summary = "run a command so that it reads its datasets from the cache",
	.details =
		"Runs COMMAND so that it reads its datasets from the cache on the local disk.\n"
		"Copy them there first with 'larder fill'. Larder sets LD_PRELOAD and\n"
		"LARDER_CACHE, and then executes COMMAND. That process, together with all those\n"
		"that it starts, is called the job.\n\n"
		"When the job opens a file of a dataset that is not cached, that is a miss. By\n"
		"default, Larder then fetches the file from the dataset's source.\n\n"
		"The exit status is that of COMMAND. It is 125 if Larder itself failed, 126 if\n"
		"COMMAND cannot be run, and 127 if COMMAND was not found.\n",
	.examples = "Example:\n"
		    "  larder run --report -- python train.py --data /mnt/nfs/imagenet\n",
	.scope = SCOPE_RUN | SCOPE_JOB,
	.min_operands = 1,
	.max_operands = INT_MAX,
	.usage_status = EXIT_CANNOT_START,
	.run = run,
};
