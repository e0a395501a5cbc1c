/* Parses, formats and resolves the addresses of hosts. */
#include "tools/net/host.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/util/parse.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
#define PORT_TEXT_MAX sizeof("65535")

static bool is_ipv6(const char *text)
{
	struct in6_addr address;

	return inet_pton(AF_INET6, text, &address) == 1;
}

/* Splits "[ADDRESS]" or "[ADDRESS]:PORT" in place. Returns false if it is neither. */
static bool split_bracketed(char *text, char **name, char **port)
{
	char *bracket = strchr(text, ']');

	if (!bracket)
		return false;
	*bracket = '\0';
	*name = text + 1;
	if (bracket[1] == ':')
		*port = bracket + 2;
	else if (bracket[1] != '\0')
		return false;
	return is_ipv6(*name);
}

/* Splits the text in place. *port is NULL if there is none. Returns NULL, or what is wrong. */
static const char *split_host(char *text, char **name, char **port)
{
	char *colon = strchr(text, ':');

	*name = text;
	*port = NULL;
	/* Without brackets, an IPv6 address has no port. */
	if (is_ipv6(text))
		return NULL;
	if (*text == '[') {
		if (!split_bracketed(text, name, port))
			return "write an IPv6 address as [::1]:PORT";
		return NULL;
	}
	if (colon) {
		*colon = '\0';
		*port = colon + 1;
	}
	if (text[strspn(text, NAME_CHARACTERS)] != '\0')
		return "a host's name has only letters, digits and '.-_'";
	return NULL;
}

const char *host_parse(struct host *out, const char *text, size_t length)
{
	char copy[HOST_TEXT_MAX], *name, *port;
	const char *problem;
	uint64_t number = 0;

	if (length >= sizeof(copy))
		return "it is too long for a host";
	memcpy(copy, text, length);
	copy[length] = '\0';
	problem = split_host(copy, &name, &port);
	if (problem)
		return problem;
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
	const uint16_t port = (uint16_t)host->port;

	if (strchr(host->name, ':'))
		snprintf(out, HOST_TEXT_MAX, "[%s]:%u", host->name, port);
	else
		snprintf(out, HOST_TEXT_MAX, "%s:%u", host->name, port);
	return out;
}

int host_resolve(struct addrinfo **out, const struct host *host)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
	char port[PORT_TEXT_MAX];

	snprintf(port, sizeof(port), "%u", (uint16_t)host->port);
	return getaddrinfo(host->name, port, &hints, out);
}

struct host host_from_address(const struct sockaddr *address, socklen_t length)
{
	struct host host = { .name = "" };
	char port[PORT_TEXT_MAX] = "";

	getnameinfo(address, length, host.name, sizeof(host.name), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	host.port = (int)strtol(port, NULL, 10);
	return host;
}
