/* A dataset that `larder serve` offers: larder://HOST:PORT/PREFIX, or larders:// for TLS. */
#ifndef TOOLS_SOURCE_LARDER_LARDER_SOURCE_H
#define TOOLS_SOURCE_LARDER_LARDER_SOURCE_H

#include "tools/net/host.h"
#include "tools/source/web/web.h"

/* A file's version tag is the server's number for that version. */
#define LARDER_SOURCE_TAG_LENGTH sizeof(uint64_t)

struct larder_source {
	struct web web;
	char server[sizeof("https://") + HOST_TEXT_MAX];
	const char *prefix, *token;
};

/* In larder_list.c. */
int larder_source_list(struct source *source, struct sink *sink);

#endif
