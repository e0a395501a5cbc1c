/* larder agent */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "cachestore/host/runtime/miss_protocol.h"
#include "tools/agent/agent.h"
#include "tools/cli/command.h"
#include "tools/dataset/locate.h"
#include "tools/util/report.h"

/* A connection that has stalled is replaced in good time. */
#define ATTEMPTS_MIN 3

/* The shim starts it with every signal blocked, and the job may have ignored some. */
static void restore_signals(void)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGCHLD, SIG_DFL);
	signal(SIGTERM, SIG_DFL);
}

static bool is_listening(int fd)
{
	int listens = 0;

	return getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens,
			  &(socklen_t){ sizeof(listens) }) == 0 &&
	       listens;
}

static int run(const struct options *options)
{
	const struct option_value *values = options->values;
	const double patience = values[OPTION_MISS_TIMEOUT].number;
	struct cs_cache cache;
	struct agent_settings settings = {
		.cache = &cache,
		.name = options->operands[1],
		.seed = strtoull(options->operands[2], NULL, 16),
		.tuning.retries = UINT_MAX - 1,
		.tuning.timeout = MIN(values[OPTION_TIMEOUT].number, patience / ATTEMPTS_MIN),
		.tuning.peer_timeout = values[OPTION_PEER_TIMEOUT].number,
		.tuning.max_rate = values[OPTION_MAX_RATE].number,
		/* A ring would not notice a new order while it waits for another. */
		.tuning.io = SOURCE_IO_THREADS,
		.patience = patience,
		.cache_size = options_cache_size(options),
	};

	if (!is_listening(CS_MISS_LISTENER)) {
		report("the agent is started by liblarder.so, when a job needs it");
		return EXIT_USAGE;
	}
	if (fcntl(CS_MISS_LISTENER, F_SETFD, FD_CLOEXEC) != 0 ||
	    !locate_cache(&cache, options->operands[0]))
		return EXIT_FAILURE;
	restore_signals();
	command_prepare_process();
	options_add_limit(options, OPTION_MIN_FREE, &settings.limits);
	agent_run(&settings, CS_MISS_LISTENER);
}

const struct command command_agent = {
	.name = "agent",
	.operands = "CACHE NAME SEED",
	.details =
		"Fetches the files that a job opens and that are not cached. Larder starts the\n"
		"agent when a job needs it, and it exits when it is idle. You never need to run\n"
		"it yourself.\n",
	.scope = SCOPE_AGENT,
	.min_operands = 3,
	.max_operands = 3,
	.usage_status = EXIT_USAGE,
	.run = run,
};
