/* Opens the socket on which `larder serve` accepts connections. */
#ifndef TOOLS_SERVE_LISTEN_H
#define TOOLS_SERVE_LISTEN_H

#include "tools/net/host.h"

/*
 * Returns a listening socket, or a negative errno after reporting it. On success, *host is replaced
 * with the numeric address and the port that the socket has, which matters if the port was 0.
 */
int listen_open(struct host *host);

/* Returns whether only this machine can connect to a host that listen_open() has set. */
bool listen_is_loopback(const struct host *host);

#endif
