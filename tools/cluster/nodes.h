/*
 * Works out the nodes of a pool. Nodes do not discover each other: whoever launches the job names
 * them in --peers, as a list of hosts or as one DNS name that has all their addresses.
 */
#ifndef TOOLS_CLUSTER_NODES_H
#define TOOLS_CLUSTER_NODES_H

#include "cachestore/host/read/dataset.h"

/* These keys of a definition hold --peers and --node, as the user gave them. */
#define NODES_KEY_PEERS "peers"
#define NODES_KEY_NODE "node"

struct nodes_spec {
	bool uses_tls;
	const char *hosts; /* points into the text that was parsed */
};

/* Splits the value of --peers into its optional larder:// or larders://, and its hosts. */
struct nodes_spec nodes_parse_spec(const char *peers);

/*
 * If the definition has NODES_KEY_PEERS, adds the pool's present nodes as CS_KEY_NODES, and this
 * node as CS_KEY_SELF. `previous` is what the last fill stored, or is empty. On failure, it reports
 * what is wrong and returns false.
 */
bool nodes_define(struct cs_definition *definition, const struct cs_definition *previous);

#endif
