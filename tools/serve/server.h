/* `larder serve`: serves a cache's datasets over HTTP, with a thread for each connection. */
#ifndef TOOLS_SERVE_SERVER_H
#define TOOLS_SERVE_SERVER_H

#include <stdio.h>

#include "cachestore/host/read/cache.h"

/* What these point to must last as long as the process. */
struct server_settings {
	const struct cs_cache *cache;
	const char *token;
	const char *certificate, *key; /* as PEM text; both are NULL without TLS */
	/* Prints the cache's own metrics. It runs on any thread, but its calls do not overlap. */
	void (*describe)(FILE *stream, const struct cs_cache *cache);
};

/*
 * Starts the threads that serve a listening socket for the rest of the process's life. Call it only
 * once. On failure, it reports why and returns false.
 */
bool server_start(const struct server_settings *settings, int listener);

#endif
