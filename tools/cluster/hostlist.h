/* Lists of hosts as Slurm writes them: "gpu[01-03,07],rack[1-2]n[1-4]", each with any port. */
#ifndef TOOLS_CLUSTER_HOSTLIST_H
#define TOOLS_CLUSTER_HOSTLIST_H

#include "cachestore/read/pool_partition.h"
#include "tools/net/host.h"

struct hostlist {
	size_t count;
	struct host hosts[CS_POOL_MAX];
};

/*
 * A host without a port gets that of the last host, or else `usual_port`. Repeats are dropped.
 * Returns what is wrong, as a phrase; or NULL.
 */
const char *hostlist_parse(struct hostlist *out, const char *text, int usual_port);
/* Unless it is there already. False if there is no room. */
bool hostlist_add(struct hostlist *list, const struct host *host);

#endif
