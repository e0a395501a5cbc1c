/* Decodes a request for the agent. cachestore/host/runtime/miss_protocol.h has the protocol. */
#ifndef CACHESTORE_RUNTIME_MISS_DECODE_H
#define CACHESTORE_RUNTIME_MISS_DECODE_H

#include "cachestore/host/runtime/miss_protocol.h"

/*
 * Fills in `request` from the bytes of one message. Its pointers lead into `data`, which must
 * outlive it. -EBADMSG: the message is malformed.
 */
int cs_miss_request_decode(struct cs_miss_request *request, const char *data, size_t length);

#endif
