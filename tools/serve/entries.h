/*
 * The response to a request for a listing: an index as a stream of struct wire_entry, which is read
 * one buffer at a time.
 *
 * Threads: a stream belongs to the thread of its request's connection.
 */
#ifndef TOOLS_SERVE_ENTRIES_H
#define TOOLS_SERVE_ENTRIES_H

#include <sys/types.h>

#include "tools/serve/export.h"

struct entries;

/* Takes over `exported`, even when it returns NULL because there is no memory. */
struct entries *entries_open(struct exported *exported);
void entries_close(struct entries *entries);
/*
 * Copies up to `size` bytes, and returns how many, or 0 at the end. If the index is damaged, it
 * returns -EBADMSG before the record that ends the listing, so that no client accepts that.
 */
ssize_t entries_read(struct entries *entries, char *out, size_t size);

#endif
