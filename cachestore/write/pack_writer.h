/*
 * Appends small files to new packs.
 *
 * A file is first added, and later committed. A commit syncs the file's bytes, and only then points
 * its slot at them, which is when readers see it. So a writer that dies leaves only unused space.
 *
 * Threads: calls on one writer must not overlap.
 * Errors:  0 or a negative errno. After a failure to write, no more files can be added, but a
 * commit still saves those that reached the disk.
 */
#ifndef CACHESTORE_WRITE_PACK_WRITER_H
#define CACHESTORE_WRITE_PACK_WRITER_H

#include "cachestore/host/read/slots.h"
#include "cachestore/util/id_set.h"

struct cs_pack_writer;

/*
 * Returns the size at which a pack is full, for a dataset of that size. It grows with the dataset,
 * so that even a huge one has hundreds of packs and not tens of thousands.
 */
uint64_t cs_pack_writer_pack_size(uint64_t dataset_bytes);

/* A pack or a large file may use this much disk space beyond its content. */
#define CS_FILE_OVERHEAD 8192
/* Returns the disk space that a file uses once it is cached, be it in a pack or as a large file. */
uint64_t cs_file_cost(uint64_t length);
/* Returns what that many more bytes of a large file may use, with their records in its table. */
uint64_t cs_spans_cost(uint64_t length);

/*
 * `slots` must be writable and outlive the writer. The slot of each file must be mapped before the
 * file is added; see cs_slots_ensure().
 */
int cs_pack_writer_open(struct cs_pack_writer **out, struct cs_slots *slots, uint64_t pack_size);
/*
 * Makes the writer put the files in `ids`, and no others, in packs that the dataset's group may
 * read. `ids` must outlive the writer.
 */
void cs_pack_writer_share(struct cs_pack_writer *writer, const struct cs_id_set *ids);
/* Frees the writer, and drops the files that are not committed. Accepts NULL. */
void cs_pack_writer_close(struct cs_pack_writer *writer);

/*
 * Adds a copy of a file of 1 to CS_LARGE_MIN - 1 bytes, and may commit earlier files on the way.
 * `from` has the file's checksum. If the file is being moved, `from` also has its present location;
 * otherwise that is zero. The commit skips the file if its slot has another location by then.
 */
int cs_pack_writer_add(struct cs_pack_writer *writer, uint64_t id, struct cs_slot from,
		       const void *data, size_t length);
/* Commits every file that has been added. Returns the writer's first error, if it has had one. */
int cs_pack_writer_commit(struct cs_pack_writer *writer);

/* Commits and closes the open packs, and sets the size at which later packs are full. */
int cs_pack_writer_resize(struct cs_pack_writer *writer, uint64_t pack_size);
/* Returns the number of the pack to which the latest file was added. */
uint32_t cs_pack_writer_latest_pack(const struct cs_pack_writer *writer);
/* Returns whether the writer may still add to that pack. Its other packs are fully committed. */
bool cs_pack_writer_has_open(const struct cs_pack_writer *writer, uint32_t pack);
/* Gets the number of files that have been committed, and their total size. */
void cs_pack_writer_totals(const struct cs_pack_writer *writer, uint64_t *files, uint64_t *bytes);

#endif
