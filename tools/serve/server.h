/* `larder serve`: offers a cache's datasets over HTTP, with a thread for each connection. */
#ifndef TOOLS_SERVE_SERVER_H
#define TOOLS_SERVE_SERVER_H

#include <stdio.h>

#include "cachestore/host/read/cache.h"

struct server_settings {
	const struct cs_cache *cache;
	const char *token;
	const char *certificate, *key; /* in PEM; both NULL without TLS */
	/* Writes the cache's own metrics. Its calls do not overlap. */
	void (*describe)(FILE *stream, const struct cs_cache *cache);
};

/* Serves a listening socket for as long as the process lasts. Reports why not. */
bool server_start(const struct server_settings *settings, int listener);

#endif
