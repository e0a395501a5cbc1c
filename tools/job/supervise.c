#include "tools/job/supervise.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cachestore/host/runtime/job_stats.h"
#include "cachestore/runtime/job_totals.h"
#include "tools/dataset/locate.h"
#include "tools/util/clock.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

#define NAMED_PREFIXES_MAX 4

struct prefixes {
	const struct cs_cache *cache;
	unsigned count;
	FILE *text;
};

static int add_prefix(const char *name, void *arg)
{
	struct prefixes *prefixes = arg;
	char prefix[PATH_MAX];

	if (locate_prefix_of(prefix, prefixes->cache, name) &&
	    prefixes->count++ < NAMED_PREFIXES_MAX)
		fprintf(prefixes->text, "%s'%s'", prefixes->count > 1 ? ", " : "", prefix);
	return 0;
}

static void warn_of_nothing(const struct cs_cache *cache)
{
	char text[NAMED_PREFIXES_MAX * (PATH_MAX + sizeof(", ''"))] = "";
	struct prefixes prefixes = { cache, 0, fmemopen(text, sizeof(text), "w") };

	if (!prefixes.text)
		return;
	cs_cache_each(cache->dir, add_prefix, &prefixes);
	fclose(prefixes.text);
	if (locate_is_denied(cache))
		report("warning: nothing was served: the cache '%s' is closed to this user (" LOCATE_DENIED_REMEDY
		       ")",
		       cache->dir);
	else if (prefixes.count == 0)
		report("warning: nothing was served: the cache '%s' has no datasets (is --cache or LARDER_CACHE right?)",
		       cache->dir);
	else
		report("warning: nothing was served: no file under %s%s was opened through the cache (is the job's path right? 'larder doctor' checks the rest)",
		       text,
		       prefixes.count > NAMED_PREFIXES_MAX ? " or the cache's other prefixes" : "");
}

static void report_receipt(const struct cs_job_stats *receipt, const struct cs_cache *cache,
			   double seconds)
{
	const struct cs_opened hits = cs_job_stats_read(receipt, true),
			       misses = cs_job_stats_read(receipt, false);

	report("%s (%s), %" PRIu64 " miss%s (%s) in %s", text_count(hits.files, "hit").text,
	       text_size((double)hits.bytes).text, misses.files, misses.files == 1 ? "" : "es",
	       text_size((double)misses.bytes).text, text_duration(seconds).text);
	if (hits.files + misses.files == 0)
		warn_of_nothing(cache);
	else if (hits.files == 0)
		report("warning: nothing was served from the cache: each file had to come from its source or a peer ('larder status' shows what is cached)");
}

/* So that a shell sees the job stop. */
static void stop_by(int number)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, number);
	raise(number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	sigprocmask(SIG_BLOCK, &only, NULL);
}

static int await_job(pid_t job, const sigset_t *signals)
{
	int status;

	while (waitpid(job, &status, WNOHANG) != job) {
		siginfo_t info;
		const int number = sigwaitinfo(signals, &info);

		/* What the terminal sends, the job has had too. A hang-up may be for its leader
		 * alone. */
		if (number > 0 && number != SIGCHLD &&
		    (info.si_code != SI_KERNEL || number == SIGHUP))
			kill(job, number);
		if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU)
			stop_by(number);
	}
	return status;
}

static _Noreturn void end_like(int status)
{
	sigset_t others;

	if (WIFEXITED(status))
		exit(WEXITSTATUS(status));
	/* The job has left its own core, if any. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(WTERMSIG(status), SIG_DFL);
	raise(WTERMSIG(status));
	sigfillset(&others);
	sigdelset(&others, WTERMSIG(status));
	sigprocmask(SIG_SETMASK, &others, NULL);
	_exit(128 + WTERMSIG(status));
}

bool supervise_job(const struct options *options)
{
	const double started = clock_now();
	const pid_t supervisor = getpid();
	char path[CS_JOB_STATS_PATH_MAX];
	struct cs_job_stats *receipt,
		*outer = cs_job_stats_open(getenv(CS_JOB_STATS_VARIABLE) ?: "");
	struct sigaction on_child;
	sigset_t signals, before;
	struct cs_cache cache;
	int status;
	pid_t job;

	if (!locate_cache(&cache, options->values[OPTION_CACHE].text) ||
	    report_failed(cs_job_stats_create(&receipt, path)
				  ?: setenv(CS_JOB_STATS_VARIABLE, path, 1) ? -errno
									    : 0,
			  "count the opens of", options->operands[0]))
		return false;
	sigfillset(&signals);
	sigprocmask(SIG_BLOCK, &signals, &before);
	/* If that was inherited as ignored, there would be no status to wait for. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &on_child);

	job = fork();
	if (job <= 0) {
		sigaction(SIGCHLD, &on_child, NULL);
		sigprocmask(SIG_SETMASK, &before, NULL);
		/* SIGKILL cannot be passed on, and whoever sends it means the job. */
		return !report_failed(job == 0 ? 0 : -errno, "start", options->operands[0]) &&
		       prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == supervisor;
	}
	status = await_job(job, &signals);
	if (outer)
		cs_job_stats_add(outer, receipt);
	report_receipt(receipt, &cache, clock_now() - started);
	end_like(status);
}
