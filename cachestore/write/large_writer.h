/*
 * Writes the bytes of large files, and makes whole copies that have no name. draft.h stores a large
 * file in the cache as it arrives.
 *
 * Errors: a negative errno.
 */
#ifndef CACHESTORE_WRITE_LARGE_WRITER_H
#define CACHESTORE_WRITE_LARGE_WRITER_H

#include "cachestore/host/read/slots.h"
#include "cachestore/write/table_writer.h"

/* Direct writes are aligned to this, which is the largest page or block size that they may meet. */
#define CS_LARGE_ALIGNMENT 65536

/* Writes a part of a file. Several threads may do so at once, and the parts come in any order. */
int cs_large_write(int fd, const void *data, size_t length, uint64_t offset);

/* A file that already has its final size, and in which blocks of zeros are to be holes. */
struct cs_sparse_file {
	int fd;
	int direct_fd;	/* for the writes that are aligned, opened with O_DIRECT; or negative */
	bool is_hollow; /* whatever has not been written is known to be a hole already */
};

/* As cs_large_write(), from the start of a block. Returns how many bytes became holes. */
int64_t cs_large_write_sparse(const struct cs_sparse_file *file, const char *data, size_t length,
			      uint64_t offset);
/* Only a file system tells how much of a file is holes, and some tell it wrongly. */
bool cs_large_may_be_sparse(const struct cs_entry *entry);
/* Makes a range a hole. It fails on a file system that has none. */
int cs_large_punch(int fd, uint64_t offset, uint64_t length);

/*
 * Gives a complete copy the mode, the times and the extended attribute by which cs_large_identify()
 * and its callers recognise it. It skips whatever the file system does not support.
 */
void cs_large_label(int fd, const struct cs_dataset *dataset, const struct cs_entry *entry);
/* Gives a complete file back the mode and the mtime that it had before it was mended. */
void cs_large_restore_label(int fd, const struct cs_entry *entry);

/*
 * Returns the descriptor of a new file that has no name, for a whole copy of the file with that id.
 * Any user who can read the dataset may call this.
 * -ENOSPC: the copy would leave less free space than the dataset's min_free.
 */
int cs_large_begin_nameless(const struct cs_dataset *dataset, uint64_t id, uint64_t size);
/*
 * Makes such a copy, which is complete and labelled, the cached file, in place of any partial one.
 * Whoever has it open or mapped then shares the cache's bytes. The caller holds the write lock, and
 * the file's slot is mapped and empty. -EXDEV: the copy has to be stored in another way.
 */
int cs_large_adopt(struct cs_table_build *copy, struct cs_slots *slots, bool shared);

#endif
