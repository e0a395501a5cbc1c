/* Turns an index into a stream of entries, a buffer at a time. */
#ifndef TOOLS_SERVE_ENTRIES_H
#define TOOLS_SERVE_ENTRIES_H

#include <sys/types.h>

#include "tools/serve/export.h"

struct entries;

/* Takes over the exported, even if there is no memory, and it returns NULL. */
struct entries *entries_open(struct exported *exported);
void entries_close(struct entries *entries);
/* Returns the bytes that it gave, 0 at the end, or -EBADMSG in place of the end of a damaged index.
 */
ssize_t entries_read(struct entries *entries, char *out, size_t room);

#endif
