/*
 * Parses lists of hosts as Slurm writes them, such as "gpu[01-03,07],rack[1-2]n[1-4]". Each host
 * may have a port.
 */
#ifndef TOOLS_CLUSTER_HOSTLIST_H
#define TOOLS_CLUSTER_HOSTLIST_H

#include "cachestore/space/pool_partition.h"
#include "tools/net/host.h"

struct hostlist {
	size_t count;
	struct host hosts[CS_POOL_MAX];
};

/*
 * A host without a port gets the port of the list's last host, or else `default_port`. Duplicates
 * are dropped. Returns NULL, or what is wrong, as a phrase such as "it names no host".
 */
const char *hostlist_parse(struct hostlist *out, const char *text, int default_port);
/* Adds the host, unless the list has it already. Returns false if the list is full. */
bool hostlist_add(struct hostlist *list, const struct host *host);

#endif
