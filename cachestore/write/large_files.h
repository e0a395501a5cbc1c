/*
 * Shares, measures and removes what a dataset has of its large files. That is, for each id, a
 * complete file or a partial one, and its table.
 *
 * Errors: a negative errno. Whoever changes a file holds the dataset's write lock.
 */
#ifndef CACHESTORE_WRITE_LARGE_FILES_H
#define CACHESTORE_WRITE_LARGE_FILES_H

#include "cachestore/host/read/blocks.h"

/* The modes of a partial file and of a table, which their owner goes on writing. */
#define CS_WRITABLE_MODE 0600
#define CS_WRITABLE_SHARED_MODE 0644

/* The subdirectories that hold these files. */
#define CS_LARGE_DIR_COUNT 3
extern const char *const cs_large_dirs[CS_LARGE_DIR_COUNT];

/* The path that a file has, or would have, in the subdirectory `dir` of one drive. */
char *cs_large_path_on(char path[CS_PATH_MAX], const struct cs_dataset *dataset, unsigned drive,
		       const char *dir, uint64_t id);
/* Returns the drive that has the file in `dir`, or some drive if none has it. */
unsigned cs_large_drive(const struct cs_dataset *dataset, const char *dir, uint64_t id);
/* Returns the id that a name in one of those subdirectories starts with. */
uint64_t cs_large_id_of(const char *name);

/* Returns the disk space that the file and its table take, as du counts it. */
uint64_t cs_large_disk_bytes(const struct cs_dataset *dataset, uint64_t id);

/* Lets the dataset's group read a file and its table, or makes them private; see permissions.h. */
int cs_large_set_shared(const struct cs_dataset *dataset, uint64_t id, bool shared);

/* Removes a file, complete or partial, and its table. The caller must empty its slot first. */
int cs_large_remove(const struct cs_dataset *dataset, uint64_t id);
/* Removes only what the subdirectory `dir` has of it. */
int cs_large_remove_from(const struct cs_dataset *dataset, const char *dir, uint64_t id);

enum cs_large_state {
	CS_LARGE_ABSENT,
	CS_LARGE_PARTIAL,
	CS_LARGE_COMPLETE
};

/*
 * Removes each file and table that does not belong to the state that `state_of` gives for its id,
 * and any stray file that readers would not open. Returns how many files it removed.
 */
int cs_large_prune(const struct cs_dataset *dataset,
		   enum cs_large_state (*state_of)(uint64_t id, void *arg), void *arg);

#endif
