/* larder serve */
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/command.h"
#include "tools/cli/output/metrics.h"
#include "tools/cluster/wire.h"
#include "tools/dataset/locate.h"
#include "tools/net/host.h"
#include "tools/serve/server.h"
#include "tools/util/file.h"
#include "tools/util/report.h"

#define PEM_MAX (1 << 20)
#define TRIM_SECONDS 2

static bool parse_listen(struct host *out, const char *given)
{
	char text[HOST_TEXT_MAX + 1];
	const char *fault;

	/* A bare number is a port. */
	snprintf(text, sizeof(text), "%s%s",
		 *given && !given[strspn(given, "0123456789")] ? ":" : "", given);
	fault = host_parse(out, text, strlen(text));
	if (fault) {
		report("bad value '%s' for --listen: %s", given, fault);
		return false;
	}
	if (!*out->name)
		stpcpy(out->name, "127.0.0.1");
	if (out->port < 0)
		out->port = WIRE_PORT;
	return true;
}

static int listen_at(const struct addrinfo *address)
{
	const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int rc;

	if (fd < 0)
		return -errno;
	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
	    bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
		return fd;
	rc = -errno;
	close(fd);
	return rc;
}

/* Returns a descriptor, and makes `host` the address and port that it has. */
static int open_listener(struct host *host)
{
	struct sockaddr_storage bound = { 0 };
	socklen_t length = sizeof(bound);
	char text[HOST_TEXT_MAX];
	struct addrinfo *addresses;
	int fd = host_resolve(&addresses, host);

	if (fd != 0) {
		report("cannot listen on '%s': %s", host_format(text, host), gai_strerror(fd));
		return -EINVAL;
	}
	fd = listen_at(addresses);
	freeaddrinfo(addresses);
	if (!report_failed(fd, "listen on", host_format(text, host)) &&
	    getsockname(fd, (struct sockaddr *)&bound, &length) == 0)
		*host = host_from_address((struct sockaddr *)&bound, length);
	return fd;
}

static void describe(FILE *stream, const struct cs_cache *cache)
{
	struct status_list statuses = { 0 };

	if (status_list_read(&statuses, cache, NULL) == 0)
		metrics_print(stream, &statuses, cache);
	status_list_release(&statuses);
}

static bool read_pem(const char **out, const char *path)
{
	return !path || !report_failed(file_read((char **)out, path, PEM_MAX), "read", path);
}

/* Says where it listens, and serves until it is told to end. Returns only if it cannot. */
static void serve(const struct server_settings *settings, struct host host)
{
	const int listener = open_listener(&host);
	char text[HOST_TEXT_MAX];
	sigset_t endings;

	sigemptyset(&endings);
	sigaddset(&endings, SIGTERM);
	sigaddset(&endings, SIGINT);
	sigprocmask(SIG_BLOCK, &endings, NULL);
	if (listener < 0 || !server_start(settings, listener))
		return;
	if (!settings->certificate && strncmp(host.name, "127.", strlen("127.")) != 0 &&
	    strcmp(host.name, "::1") != 0)
		report("warning: without --tls-cert, the token and the files cross the network in the clear");
	if (!cs_cache_is_home(settings->cache->dir))
		report("there is no cache at '%s' yet; it will be offered once a fill has made it",
		       settings->cache->dir);
	printf("listening on larder%s://%s\n", settings->certificate ? "s" : "",
	       host_format(text, &host));
	fflush(stdout);
	/* The buffers of replies are reused while it is busy, and must not outlast a burst. */
	while (sigtimedwait(&endings, NULL, &(struct timespec){ TRIM_SECONDS }) < 0)
		malloc_trim(0);
	/* It has nothing to save, and clients repeat what they were asking. Its threads are still
	 * running. */
	_exit(EXIT_SUCCESS);
}

static int run(const struct options *options)
{
	const char *certificate = options->values[OPTION_TLS_CERT].text,
		   *key = options->values[OPTION_TLS_KEY].text, *why;
	struct cs_cache cache;
	struct server_settings settings = { &cache, wire_token(&why), .describe = describe };
	struct host host;

	if (!parse_listen(&host, options->values[OPTION_LISTEN].text ?: ""))
		return EXIT_USAGE;
	if (!settings.token || (key && !certificate)) {
		report("%s", settings.token ? "--tls-key needs --tls-cert" : why);
		return EXIT_USAGE;
	}
	command_prepare_process();
	/* malloc_trim() does not shrink the arenas of other threads. */
	mallopt(M_ARENA_MAX, 1);
	if (locate_cache(&cache, options->values[OPTION_CACHE].text) &&
	    read_pem(&settings.certificate, certificate) &&
	    read_pem(&settings.key, key ?: certificate))
		serve(&settings, host);
	free((char *)settings.certificate);
	free((char *)settings.key);
	return EXIT_FAILURE;
}

const struct command command_serve = {
	.name = "serve",
	.operands = "",
	.summary = "offer the cache's datasets to other nodes",
	.details =
		"Lets other nodes read this cache's datasets over the network. Another node can\n"
		"then fill from larder://HOST:PORT/PREFIX, and the nodes of a pool (see --peers\n"
		"in 'larder fill --help') can fetch files from each other.\n\n"
		"Set LARDER_TOKEN to the same secret here and on those nodes. Whoever has it can\n"
		"read every dataset, but cannot change any. Only this machine can connect, unless\n"
		"you give another address with --listen. The server runs until it gets SIGTERM or\n"
		"SIGINT.\n\n"
		"Example:\n"
		"  LARDER_TOKEN=$(cat token) larder serve --listen 0.0.0.0:7457\n",
	.scope = SCOPE_SERVE,
	.usage_status = EXIT_USAGE,
	.run = run,
};
