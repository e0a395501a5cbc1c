/*
 * Takes cached files away while readers run. A file's slot is emptied first, and its bytes are
 * removed afterwards. A reader that has the pack open keeps its bytes, and one that finds the pack
 * gone reads the slot again.
 *
 * No function here syncs the slots. A caller that has moved files out of a pack must sync them
 * before it drops the pack, or a crash could lose the new copies' slots. If files were only
 * dropped, a crash leaves slots that name a missing pack, and such files are misses.
 *
 * The caller holds the dataset's write lock, and gives writable slots.
 */
#ifndef CACHESTORE_SPACE_DROP_H
#define CACHESTORE_SPACE_DROP_H

#include "cachestore/host/read/slots.h"

/* Empties a file's slot, if that still names `pack`. The bytes stay on the disk. */
void cs_drop_file(struct cs_slots *slots, uint64_t id, uint32_t pack);

/* Removes a pack, after emptying the slots of `ids`, which are all the files that it still has. */
int cs_drop_pack(struct cs_slots *slots, uint32_t pack, const uint64_t *ids, size_t count);
/* Removes a large file, complete or partial, with its table. The next fill fetches it again. */
int cs_drop_large(struct cs_slots *slots, uint64_t id);

#endif
