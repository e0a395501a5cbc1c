#include "shim/dataset/agent_socket.h"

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
#include "shim/dataset/agent.h"
#include "shim/dataset/tagged_fd.h"

/* An agent speaks every few seconds. This allows for one that is slow to start. */
#define TIMEOUT_MIN_SECONDS 10

/*
 * Anyone can take a name in the abstract namespace. If another user has, we move to a secret
 * one.
 */
static _Atomic uint64_t salt;

/* Whether a variable bears on how the source is reached, or on what is kept. */
static bool concerns_agent(const char *variable)
{
	static const char *const starts[] = {
		"AWS_",
		"HOME=",
		"CURL_CA_BUNDLE=",
		"SSL_CERT_",
		"LARDER_BEARER_TOKEN=",
		"LARDER_CACHE_SIZE=",
		"LARDER_MIN_FREE=",
		"LARDER_TOKEN=",
		(CS_JOB_VARIABLE "="),
		"LARDER_MAX_RATE=",
		"LARDER_MISS_TIMEOUT=",
		"LARDER_TIMEOUT=",
		"LARDER_PEER_TIMEOUT=",
	};
	const char *end = strchrnul(variable, '=');

	for (size_t i = 0; i < sizeof(starts) / sizeof(*starts); i++)
		if (strncmp(variable, starts[i], strlen(starts[i])) == 0)
			return true;
	return end - variable > 6 &&
	       (strncmp(end - 6, "_proxy", 6) == 0 || strncmp(end - 6, "_PROXY", 6) == 0);
}

/* An abstract name needs no room on a disk, no right to write, and no clearing away. */
static void make_address(struct agent_address *out, const struct cs_dataset *dataset)
{
	uint64_t key =
		cs_hash(dataset->definition.text, dataset->definition.length, dataset->seed + salt);
	char *name = out->socket.sun_path + 1;
	struct stat mounts;

	/* In another container, the same variables may name other files. */
	sys_stat(AT_FDCWD, "/proc/self/ns/mnt", &mounts, 0);
	key += cs_hash(config.cache.dir, strlen(config.cache.dir), mounts.st_ino);
	for (char **item = environ; item && *item; item++)
		if (concerns_agent(*item))
			key += cs_hash(*item, strlen(*item), 0);

	out->socket = (struct sockaddr_un){ AF_UNIX };
	name += sprintf(name, "larder-%d-%ld-%016" PRIx64, CS_MISS_PROTOCOL, SYS(geteuid), key);
	out->length = name - (char *)&out->socket;
}

static int check_same_user(int fd)
{
	struct ucred peer = { .uid = -1 };
	socklen_t length = sizeof(peer);
	uint64_t secret = 0;

	if (SYS(getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
	    peer.uid == SYS(geteuid))
		return 0;
	SYS(getrandom, &secret, sizeof(secret));
	salt = secret;
	return -EAGAIN;
}

unsigned agent_timeout(void)
{
	return MAX(config.miss_timeout, TIMEOUT_MIN_SECONDS);
}

/*
 * The kernel bounds the listener's queue, and only a connect that blocks waits for a
 * place in it.
 */
static int join_queue(int fd, const struct agent_address *address)
{
	const struct timeval timeout = { agent_timeout() };
	int rc = SYS(setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));

	if (rc < 0)
		return rc;
	do
		rc = SYS(connect, fd, &address->socket, address->length);
	while (rc == -EINTR);
	return rc == -EAGAIN ? -ETIMEDOUT : rc;
}

static int connect_to(const struct agent_address *address)
{
	int rc, fd = SYS(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC);

	if (fd < 0)
		return fd;
	rc = join_queue(fd, address) ?: check_same_user(fd);
	if (rc < 0)
		SYS(close, fd);
	return rc < 0 ? rc : fd;
}

int agent_connect(const struct dataset *dataset)
{
	struct agent_address address;
	int fd;

	make_address(&address, &dataset->stored);
	fd = connect_to(&address);
	if (fd == -ECONNREFUSED)
		fd = agent_start(&address, &dataset->stored) ?: connect_to(&address);
	return fd == -ECONNREFUSED ? -EAGAIN : fd;
}
