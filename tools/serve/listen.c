/* Resolves a host, and listens on the first of its addresses. */
#include "tools/serve/listen.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tools/util/report.h"

static int bind_and_listen(int fd, const struct addrinfo *address)
{
	const int on = 1;

	/* This lets a server that is restarted have its port again at once. */
	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0)
		return -errno;
	if (bind(fd, address->ai_addr, address->ai_addrlen) != 0)
		return -errno;
	if (listen(fd, SOMAXCONN) != 0)
		return -errno;
	return 0;
}

static int open_socket(const struct addrinfo *address)
{
	const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int rc;

	if (fd < 0)
		return -errno;
	rc = bind_and_listen(fd, address);
	if (rc < 0) {
		close(fd);
		return rc;
	}
	return fd;
}

int listen_open(struct host *host)
{
	struct sockaddr_storage bound = { 0 };
	socklen_t length = sizeof(bound);
	struct addrinfo *addresses;
	char text[HOST_TEXT_MAX];
	int error, fd;

	host_format(text, host);
	error = host_resolve(&addresses, host);
	if (error != 0) {
		report("cannot listen on '%s': %s", text, gai_strerror(error));
		return -EINVAL;
	}
	fd = open_socket(addresses);
	freeaddrinfo(addresses);
	if (report_failed(fd, "listen on", text))
		return fd;
	if (getsockname(fd, (struct sockaddr *)&bound, &length) == 0)
		*host = host_from_address((struct sockaddr *)&bound, length);
	return fd;
}

bool listen_is_loopback(const struct host *host)
{
	return strncmp(host->name, "127.", strlen("127.")) == 0 || strcmp(host->name, "::1") == 0;
}
