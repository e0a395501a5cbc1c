/* Who is in a pool. The launcher says, by a list of hosts or a DNS name; Larder only works it out.
 */
#ifndef TOOLS_CLUSTER_NODES_H
#define TOOLS_CLUSTER_NODES_H

#include "cachestore/host/read/dataset.h"

/* As the user gave them. */
#define NODES_KEY_PEERS "peers"
#define NODES_KEY_NODE "node"

struct nodes_spec {
	bool secure;
	const char *list;
};

/* Takes any larder:// or larders:// from the start of --peers. */
struct nodes_spec nodes_spec_of(const char *peers);

/*
 * If the definition has those keys, adds the members as they are now, and which of them this node
 * is. `known` is what the last fill stored, or empty. Reports what is wrong.
 */
bool nodes_define(struct cs_definition *definition, const struct cs_definition *known);

#endif
