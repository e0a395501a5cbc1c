/* HOST:PORT, where the host is a name, an IPv4 address, or an IPv6 address in brackets. */
#ifndef TOOLS_NET_HOST_H
#define TOOLS_NET_HOST_H

#include <netdb.h>
#include <stdbool.h>

#define HOST_NAME_BYTES 254
#define HOST_TEXT_MAX (HOST_NAME_BYTES + sizeof("[]:65535"))

struct host {
	char name[HOST_NAME_BYTES]; /* without brackets; it may be empty */
	int port;		    /* -1 if none is given */
};

/* Takes `length` bytes. Returns what is wrong, as a phrase like "its port is too high"; or NULL. */
const char *host_parse(struct host *out, const char *text, size_t length);
/* Returns `out`. */
char *host_format(char out[HOST_TEXT_MAX], const struct host *host);

/* As getaddrinfo(), for TCP. */
int host_resolve(struct addrinfo **out, const struct host *host);
struct host host_from_address(const struct sockaddr *address, socklen_t length);

#endif
