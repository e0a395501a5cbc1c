#include "shim/dataset/agent.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/runtime/miss_protocol.h"
#include "shim/base/critical.h"
#include "shim/base/log.h"
#include "shim/base/real.h"
#include "shim/base/slab.h"
#include "shim/dataset/tagged_fd.h"

#define STACK_SIZE (32 << 10)
static char shim_path[PATH_MAX];
void agent_locate(void)
{
	Dl_info info;
	long start = 0;

	if (!dladdr(shim_path, &info))
		return;
	if (*info.dli_fname != '/' && (start = SYS(getcwd, shim_path, sizeof(shim_path))) > 0)
		shim_path[start - 1] = '/';
	if (start >= 0 && start + strlen(info.dli_fname) < sizeof(shim_path))
		stpcpy(shim_path + start, info.dli_fname);
}

/* All that the two children need. They share our memory, and run while we wait. */
struct launch {
	_Alignas(16) char stacks[2][STACK_SIZE];
	const struct agent_address *address;
	const char *arguments[6];
	char seed[sizeof("0123456789abcdef")];
	long error;
	char program[SLAB_TEXT_SIZE];
	char cache[CS_DRIVES_MAX * CS_CACHE_PATH_MAX];
};

/* It lies beside the shim in a build, in ../bin once installed, and one further up in Debian. */
static bool find_program_from(char *path)
{
	static const char *const locations[] = { "/larder", "/../bin/larder", "/../../bin/larder" };
	char *end = strrchr(path, '/');
	struct stat st;

	for (size_t i = 0; end && i < sizeof(locations) / sizeof(*locations); i++) {
		stpcpy(end, locations[i]);
		if (sys_stat(AT_FDCWD, path, &st, 0) == 0 && S_ISREG(st.st_mode))
			return true;
	}
	return false;
}

/* Either the shim or a link to it may be in the right place. */
static bool find_program(char *out)
{
	int fd = sys_open(shim_path, O_PATH | O_CLOEXEC);
	const bool found = fd >= 0 && tagged_fd_kernel_path(fd, out) && find_program_from(out);

	if (fd >= 0)
		SYS(close, fd);
	if (!found)
		stpcpy(out, shim_path);
	return found || find_program_from(out);
}

static __attribute__((no_sanitize_address)) int become_agent(void *arg)
{
	struct launch *launch = arg;

	launch->error = SYS(execve, launch->program, launch->arguments, environ);
	return 1;
}

/* The agent must not keep a pipe of the job's open, nor a lock. */
static __attribute__((no_sanitize_address)) void close_all(void)
{
	struct rlimit limit = { 0 };

	if (SYS(close_range, 0, UINT_MAX) != 0 &&
	    SYS(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit) == 0)
		for (rlim_t fd = 0; fd < MIN(limit.rlim_max, 1 << 20); fd++)
			SYS(close, fd);
	for (int fd = 0; fd < CS_MISS_LISTENER; fd++)
		if (sys_open("/dev/null", O_RDWR) < 0)
			sys_open("/", O_PATH);
}

/*
 * Whoever binds the name starts the agent, and others can connect from then on. The socket is made
 * here, where no other thread's fork can take a copy that nobody would ever answer.
 */
static __attribute__((no_sanitize_address)) int listen_and_start(void *arg)
{
	struct launch *launch = arg;
	long fd;

	close_all();
	SYS(setsid);
	fd = SYS(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK);
	launch->error =
		fd < 0 ? fd : SYS(bind, fd, &launch->address->socket, launch->address->length);
	launch->error = launch->error ?: SYS(listen, fd, INT_MAX);
	if (launch->error == 0 && REAL(clone)(become_agent, launch->stacks[1] + STACK_SIZE,
					      CLONE_VM | CLONE_VFORK | SIGCHLD, launch) < 0)
		launch->error = -errno;
	return 0;
}

/*
 * The first child has no exit signal, so the program gets no SIGCHLD, and wait() does not see
 * it.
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
