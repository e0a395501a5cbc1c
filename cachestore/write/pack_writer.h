/*
 * Appends small files to new packs. A file reaches its slot, and so its readers, only after its
 * bytes are synced; a writer that dies leaves nothing but unused space.
 *
 * Threads: calls must not overlap.
 * Errors:  after one, no more can be added, but a commit still saves what reached the disk.
 */
#ifndef CACHESTORE_WRITE_PACK_WRITER_H
#define CACHESTORE_WRITE_PACK_WRITER_H

#include "cachestore/host/read/slots.h"
#include "cachestore/util/id_set.h"

struct cs_pack_writer;

/* The size at which a pack is full: a dataset has hundreds of packs, not tens of thousands. */
uint64_t cs_pack_writer_pack_size(uint64_t dataset_bytes);

/* What a pack or a large file may take on the disk, beyond its content. */
#define CS_FILE_OVERHEAD 8192
/* The room that a file of any length takes once it is cached. */
uint64_t cs_file_cost(uint64_t length);

/* `slots` is writable, has every id provided, and outlives the writer. */
int cs_pack_writer_open(struct cs_pack_writer **out, struct cs_slots *slots, uint64_t pack_size);
/* Puts those files in packs that the group may read, and no others. `ids` outlives the writer. */
void cs_pack_writer_share(struct cs_pack_writer *writer, const struct cs_id_set *ids);
/* Discards what is not committed. Accepts NULL. */
void cs_pack_writer_close(struct cs_pack_writer *writer);

/*
 * Copies a file of 1 to CS_LARGE_MIN - 1 bytes. `from` has its checksum, and the location that this
 * copy replaces, if any. It may commit.
 */
int cs_pack_writer_add(struct cs_pack_writer *writer, uint64_t id, struct cs_slot from,
		       const void *data, size_t length);
int cs_pack_writer_commit(struct cs_pack_writer *writer);

/* Commits and ends the open packs. The next will have another size. */
int cs_pack_writer_resize(struct cs_pack_writer *writer, uint64_t pack_size);
/* The pack that took the latest file. */
uint32_t cs_pack_writer_latest_pack(const struct cs_pack_writer *writer);
/* Whether it may still add to that pack. The files in its other packs are all committed. */
bool cs_pack_writer_has_open(const struct cs_pack_writer *writer, uint32_t pack);
/* How much of what was added has been committed. */
void cs_pack_writer_totals(const struct cs_pack_writer *writer, uint64_t *files, uint64_t *bytes);

#endif
