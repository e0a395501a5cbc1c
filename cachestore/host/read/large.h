/*
 * Large files, which are not put in packs. Each is one local file with nothing in it but the
 * source's bytes, so a program can be given a real descriptor on it.
 *
 * A file that lacks some of its bytes is partial. It has those that it has at their own offsets,
 * and its table says which they are (blocks.h). It lies in another directory than the complete
 * files, and its slot is empty, so no damage to a slot or a table can make it pass for complete.
 */
#ifndef CACHESTORE_HOST_READ_LARGE_H
#define CACHESTORE_HOST_READ_LARGE_H

#include "cachestore/host/read/dataset.h"
#include "cachestore/host/read/entry.h"

/* A file of at least this many bytes is large. */
#define CS_LARGE_MIN (4 << 20)

/* The sticky bit has no effect on a regular file. It makes a large file easy to recognize. */
#define CS_LARGE_MODE 01400
#define CS_LARGE_SHARED_MODE 01444

/*
 * Opens a complete file for reading with exactly `flags`, and returns the descriptor. -EBADMSG: the
 * file has the wrong size.
 */
int cs_large_open(const struct cs_dataset *dataset, const struct cs_entry *entry, int flags);
/*
 * Opens a partial file for reading, with a descriptor that is close-on-exec. Nothing that is read
 * from it may be used before it has been checked against its table. It fails as cs_large_open().
 */
int cs_large_open_partial(const struct cs_dataset *dataset, const struct cs_entry *entry);
/*
 * Tells which dataset and entry an open large file belongs to, for a process that has only the
 * descriptor. The entry has no `tag`. It fails if the file system has no extended attributes.
 */
int cs_large_identify(int fd, uint64_t *dataset_seed, struct cs_entry *entry);

/* The extended attribute that identifies a large file: the dataset's seed, then its record. */
#define CS_LARGE_ATTRIBUTE "user.larder2"
/* Format 1 gave it this name, which thus tells that the file was stored without a table. */
#define CS_LARGE_ATTRIBUTE_V1 "user.larder"

#define CS_LARGE_NAME_MAX sizeof("0123456789abcdef-0123456789abcdef")

/* The file's name. A large file has no header, so its name ties it to its dataset. */
char *cs_large_name(char name[CS_LARGE_NAME_MAX], const struct cs_dataset *dataset, uint64_t id);
/* The file's path in the subdirectory `dir`, on whichever drive has it. */
char *cs_large_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset, const char *dir,
		    uint64_t id);

#endif
