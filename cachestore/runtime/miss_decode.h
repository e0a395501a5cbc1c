/* The agent's side of cachestore/host/runtime/miss_protocol.h. */
#ifndef CACHESTORE_RUNTIME_MISS_DECODE_H
#define CACHESTORE_RUNTIME_MISS_DECODE_H

#include "cachestore/host/runtime/miss_protocol.h"

/* The request will point into `data`. -EBADMSG: it is malformed. */
int cs_miss_request_decode(struct cs_miss_request *request, const char *data, size_t length);

#endif
