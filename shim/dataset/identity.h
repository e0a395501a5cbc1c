/* What stat says about a dataset's file: the same by path, by descriptor and in a listing. */
#ifndef SHIM_DATASET_IDENTITY_H
#define SHIM_DATASET_IDENTITY_H

#include "shim/dataset/dataset.h"

/* With a NULL dataset, the entry's own numbers are used. */
void identity_stat(struct stat *st, const struct dataset *dataset, const struct cs_entry *entry);
dev_t identity_device(const struct dataset *dataset, const struct cs_entry *entry);
uint64_t identity_inode(const struct dataset *dataset, const struct cs_entry *entry);

/* The entry of a directory that exists only because a mapped prefix lies below it. */
struct cs_entry identity_of_ancestor(const char *path, size_t length);

/*
 * A copy made for a descriptor that escapes carries its identity with it, in its name, so a process
 * that inherits it and has the shim sees the same file.
 */
#define IDENTITY_COPY_MODE (S_ISVTX | 0444)
#define IDENTITY_NAME_MAX 249

void identity_name_copy(char name[IDENTITY_NAME_MAX], const struct stat *st);
/* False for nearly every file that is not such a copy, or a large file in a cache. */
bool identity_has_copy_mode(mode_t mode);
/* If `fd` is one of those, replaces `st` with that of the file it stands for. */
bool identity_recover(int fd, struct stat *st);

/*
 * Gives `st` the device and inode that the kernel has for `fd`. GPUDirect Storage goes by those to
 * find the drive and the file, so a large file that is opened with O_DIRECT must show them.
 */
int identity_show_true(int fd, struct stat *st);

#endif
