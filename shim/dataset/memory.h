/*
 * Decides which packed files are admitted to the page cache.
 *
 * The kernel evicts what was read longest ago, which in shuffled epochs is no less likely to be
 * read next. So if the working set outgrows the memory, a fixed part of it is kept, as large as
 * fits, and the rest is read past the page cache. Every process makes the same choice, since it
 * depends only on a file's location, the size of the memory, and the working set that they measure
 * together.
 *
 * The choice is only about what to bring in. Whatever is in the page cache is read from there, and
 * nothing is ever evicted: the kernel does that, as it needs the memory.
 *
 * Threads: all calls may overlap.
 */
#ifndef SHIM_DATASET_MEMORY_H
#define SHIM_DATASET_MEMORY_H

#include "shim/dataset/catalog.h"
#include "shim/dataset/pack_io.h"

/*
 * Notes that a file is being opened, and returns whether it is admitted. It takes no lock and
 * makes no system call.
 */
bool memory_note_open(struct pack_range file);

/*
 * Call this when a read may have needed the drive. At most once a second, it measures the memory.
 * Until the first call everything is admitted, so a process that finds all in memory pays nothing.
 */
void memory_note_cold_read(struct pack_range file, const struct catalog *catalog);

/* Whether the datasets are known not to fit, so that every cold read must be noted. */
bool memory_is_short(void);

/* As dataset_note_fault(), for the mapping of the working sets. Call it with the lock. */
bool memory_note_fault(const void *address, struct cs_mapping *mapping);

#endif
