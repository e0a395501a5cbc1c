#include "tools/net/host.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/util/parse.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

static bool is_ipv6(const char *text)
{
	return inet_pton(AF_INET6, text, &(struct in6_addr){ 0 }) == 1;
}

const char *host_parse(struct host *out, const char *text, size_t length)
{
	char copy[HOST_TEXT_MAX], *port = copy, *name = copy;
	uint64_t number = 0;

	if (length >= sizeof(copy))
		return "it is too long for a host";
	*(char *)mempcpy(copy, text, length) = '\0';
	if (is_ipv6(copy)) {
		port = NULL;
	} else if (*copy == '[') {
		port++;
		name = strsep(&port, "]");
		if (!port || !is_ipv6(name) || *strsep(&port, ":"))
			return "write an IPv6 address as [::1]:PORT";
	} else if (strsep(&port, ":") && name[strspn(name, NAME_CHARACTERS)]) {
		return "a host's name has only letters, digits and '.-_'";
	}
	if (strlen(name) >= sizeof(out->name))
		return "it is too long for a host";
	if (port && (!parse_count(port, &number) || number > UINT16_MAX))
		return "a port is a number up to 65535";
	stpcpy(out->name, name);
	out->port = port ? (int)number : -1;
	return NULL;
}

char *host_format(char out[HOST_TEXT_MAX], const struct host *host)
{
	snprintf(out, HOST_TEXT_MAX, strchr(host->name, ':') ? "[%s]:%u" : "%s:%u", host->name,
		 (uint16_t)host->port);
	return out;
}

int host_resolve(struct addrinfo **out, const struct host *host)
{
	char port[sizeof("65535")];

	snprintf(port, sizeof(port), "%u", (uint16_t)host->port);
	return getaddrinfo(
		host->name, port,
		&(struct addrinfo){ .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM }, out);
}

struct host host_from_address(const struct sockaddr *address, socklen_t length)
{
	struct host host = { "" };
	char port[sizeof("65535")] = "";

	getnameinfo(address, length, host.name, sizeof(host.name), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	host.port = (int)strtol(port, NULL, 10);
	return host;
}
