/* Addresses as HOST:PORT. A host is a name, an IPv4 address, or an IPv6 address in brackets. */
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

/*
 * Parses the `length` bytes at `text`. Returns NULL, or what is wrong, as a phrase such as "it is
 * too long for a host".
 */
const char *host_parse(struct host *out, const char *text, size_t length);
/* Writes HOST:PORT, and returns `out`. */
char *host_format(char out[HOST_TEXT_MAX], const struct host *host);

/* Looks up the host's TCP addresses. Returns as getaddrinfo(); free *out with freeaddrinfo(). */
int host_resolve(struct addrinfo **out, const struct host *host);
/* Gives a socket's address in numbers, with no look-up. The name is empty if that fails. */
struct host host_from_address(const struct sockaddr *address, socklen_t length);

#endif
