/*
 * Starts the agent without the program noticing. fork() would run the program's fork handlers and
 * copy its page tables, and the program would get a SIGCHLD. So two children are cloned instead,
 * which share our memory and run while we wait:
 *
 *  1. The first closes the program's descriptors, leaves its session, and binds the socket.
 *  2. The second, which is the first one's child, execs `larder agent`.
 *
 * The first child then exits, and leaves the agent an orphan.
 */
#include "shim/dataset/agent.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cachestore/host/runtime/miss_protocol.h"
#include "shim/base/critical.h"
#include "shim/base/log.h"
#include "shim/base/real.h"
#include "shim/base/slab.h"
#include "shim/dataset/tagged_fd.h"

#define STACK_SIZE (32 << 10)
/* Without close_range, descriptors are closed one by one, up to this number at most. */
#define CLOSE_LOOP_MAX (1 << 20)

/* Marks a function that runs on a child's stack, of which AddressSanitizer knows nothing. */
#define RUNS_IN_CHILD __attribute__((no_sanitize_address))

static char shim_path[PATH_MAX];
void agent_locate(void)
{
	Dl_info info;
	long start = 0;

	/* Any address in the shim serves to find its file. */
	if (!dladdr(shim_path, &info))
		return;
	if (*info.dli_fname != '/') {
		/* The length that getcwd returns includes the NUL, which becomes a slash. */
		start = SYS(getcwd, shim_path, sizeof(shim_path));
		if (start <= 0)
			return;
		shim_path[start - 1] = '/';
	}
	if (start + strlen(info.dli_fname) < sizeof(shim_path))
		stpcpy(shim_path + start, info.dli_fname);
}

/* All that the two children need. */
struct launch {
	_Alignas(16) char stacks[2][STACK_SIZE];
	const struct agent_address *address;
	const char *arguments[6];
	char seed[sizeof("0123456789abcdef")];
	long error; /* the children report a failure here */
	char program[SLAB_TEXT_SIZE];
	char cache[CS_DRIVES_MAX * CS_CACHE_PATH_MAX];
};

/*
 * Replaces the shim's path with that of the `larder` program, and returns whether that exists. It
 * is beside the shim in a build, in ../bin once installed, and in ../../bin on Debian.
 */
static bool find_program_from(char *path)
{
	static const char *const locations[] = { "/larder", "/../bin/larder", "/../../bin/larder" };
	char *end = strrchr(path, '/');
	struct stat st;

	if (!end)
		return false;
	for (size_t i = 0; i < sizeof(locations) / sizeof(*locations); i++) {
		stpcpy(end, locations[i]);
		if (sys_stat(AT_FDCWD, path, &st, 0) == 0 && S_ISREG(st.st_mode))
			return true;
	}
	return false;
}

/* The shim may have been loaded through a link, so both its real path and the link's are tried. */
static bool find_program(char *out)
{
	const int fd = sys_open(shim_path, O_PATH | O_CLOEXEC);

	if (fd >= 0) {
		const bool found = tagged_fd_kernel_path(fd, out) && find_program_from(out);

		SYS(close, fd);
		if (found)
			return true;
	}
	stpcpy(out, shim_path);
	return find_program_from(out);
}

/* This is the second child. */
static RUNS_IN_CHILD int become_agent(void *arg)
{
	struct launch *launch = arg;

	launch->error = SYS(execve, launch->program, launch->arguments, environ);
	return 1;
}

/* The agent must not keep any of the job's pipes open, nor any of its locks. */
static RUNS_IN_CHILD void close_all(void)
{
	struct rlimit limit = { 0 };

	if (SYS(close_range, 0, UINT_MAX) == 0)
		return;
	if (SYS(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit) < 0)
		return;
	for (rlim_t fd = 0; fd < MIN(limit.rlim_max, CLOSE_LOOP_MAX); fd++)
		SYS(close, fd);
}

/* Fills the standard descriptors, so that the next one to be opened is CS_MISS_LISTENER_FD. */
static RUNS_IN_CHILD void open_standard_fds(void)
{
	for (int fd = 0; fd < CS_MISS_LISTENER_FD; fd++)
		if (sys_open("/dev/null", O_RDWR) < 0)
			sys_open("/", O_PATH);
}

/* The socket is left open for the agent to inherit. */
static RUNS_IN_CHILD long open_listener(const struct agent_address *address)
{
	const long fd = SYS(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK);
	long rc;

	if (fd < 0)
		return fd;
	rc = SYS(bind, fd, &address->socket, address->length);
	if (rc < 0)
		return rc;
	return SYS(listen, fd, INT_MAX);
}

/*
 * This is the first child. The process that binds the name is the one to start the agent, and
 * others can connect from then on. The socket is made here and not in the program, where another
 * thread's fork could inherit it and keep the name bound with nobody to accept connections.
 */
static RUNS_IN_CHILD int listen_and_start(void *arg)
{
	struct launch *launch = arg;
	int child;

	close_all();
	open_standard_fds();
	SYS(setsid);
	launch->error = open_listener(launch->address);
	if (launch->error < 0)
		return 0;
	child = REAL(clone)(become_agent, launch->stacks[1] + STACK_SIZE,
			    CLONE_VM | CLONE_VFORK | SIGCHLD, launch);
	if (child < 0)
		launch->error = -errno;
	return 0;
}

/*
 * The first child has no exit signal, so the program gets no SIGCHLD, and its wait() does not see
 * the child. The critical section keeps the program's signal handlers from running in the children.
 */
static int launch_agent(struct launch *launch)
{
	int child;

	critical_enter();
	child = REAL(clone)(listen_and_start, launch->stacks[0] + STACK_SIZE,
			    CLONE_VM | CLONE_VFORK, launch);
	if (child < 0)
		launch->error = -errno;
	else
		SYS(wait4, child, NULL, __WALL);
	critical_leave();
	/* If the name is taken, another process is starting the agent. */
	return launch->error == -EADDRINUSE ? 0 : (int)launch->error;
}

int agent_start(const struct agent_address *address, const struct cs_dataset *dataset)
{
	struct launch *launch = sys_allocate(sizeof(*launch));
	int rc;

	if (!launch)
		return -ENOMEM;
	launch->address = address;
	launch->arguments[0] = launch->program;
	launch->arguments[1] = "agent";
	launch->arguments[2] = cs_cache_format(launch->cache, &config.cache);
	launch->arguments[3] = dataset->name;
	launch->arguments[4] = launch->seed;
	sprintf(launch->seed, "%016" PRIx64, dataset->seed);
	rc = find_program(launch->program) ? launch_agent(launch) : -ENOENT;
	log_debug("starting the agent '%s': %s", launch->program, cs_strerror(rc));
	SYS(munmap, launch, sizeof(*launch));
	return rc;
}
