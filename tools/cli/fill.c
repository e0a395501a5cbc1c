/* larder fill */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tools/cli/command.h"
#include "tools/cli/define.h"
#include "tools/cli/summary.h"
#include "tools/util/clock.h"
#include "tools/util/report.h"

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
	/* And a connection that the server has closed is an error of its request. */
	signal(SIGPIPE, SIG_IGN);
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
		.tuning.timeout = values[OPTION_TIMEOUT].number,
		.tuning.max_rate = values[OPTION_MAX_RATE].number,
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
	if (result.surveyed && !summary_print(options, &request, &result, clock_now() - started))
		done = false;
	return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_fill = {
	.name = "fill",
	.operands = "SOURCE [PREFIX]",
	.summary = "cache a dataset, or bring its cached copy up to date",
	.details =
		"Caches SOURCE, to be served at PREFIX. SOURCE is a directory, s3://BUCKET/KEY,\n"
		"an HTTP URL with a manifest, or an archive in any of those. A directory needs no\n"
		"PREFIX, and is then served at its own path.\n"
		"Given only the prefix of a known dataset, it keeps that dataset's source and\n"
		"filters, and fetches only what has changed. It is safe to interrupt, to repeat,\n"
		"and to start from many processes at once.\n\n"
		"Examples:\n"
		"  larder fill /mnt/nfs/imagenet --exclude '*.xml'\n"
		"  larder fill s3://bucket/laion /data/laion --unpack '*.tar'\n",
	.scope = SCOPE_FILL,
	.least_operands = 1,
	.most_operands = 2,
	.usage_status = EXIT_USAGE,
	.run = run,
};
