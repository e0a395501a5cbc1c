/* What the two files of the larder:// source share. tools/cluster/wire.h has the protocol. */
#ifndef TOOLS_SOURCE_LARDER_LARDER_SOURCE_H
#define TOOLS_SOURCE_LARDER_LARDER_SOURCE_H

#include "tools/net/host.h"
#include "tools/source/web/web.h"

/* The tag in a file's entry holds the server's 64-bit number for that version. */
#define LARDER_SOURCE_TAG_LENGTH sizeof(uint64_t)

struct larder_source {
	struct web web;
	char server[sizeof("https://") + HOST_TEXT_MAX]; /* as in "http://host:7457" */
	const char *prefix;				 /* of the dataset on the server */
	const char *token;
};

/* This is in larder_list.c, and is the source's `list`. */
int larder_source_list(struct source *source, struct sink *sink);

#endif
