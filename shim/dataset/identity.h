/*
 * What stat reports for a dataset's file. It must be the same by path, by descriptor and in a
 * listing. A dataset in place shows the source's device and inode numbers. A mapped one has a
 * made-up device, and uses its ids as inode numbers.
 */
#ifndef SHIM_DATASET_IDENTITY_H
#define SHIM_DATASET_IDENTITY_H

#include "shim/dataset/content.h"

/* For these three, `dataset` may be NULL. The entry's own device and inode are then used. */
void identity_stat(struct stat *st, const struct dataset *dataset, const struct cs_entry *entry);
dev_t identity_device(const struct dataset *dataset, const struct cs_entry *entry);
uint64_t identity_inode(const struct dataset *dataset, const struct cs_entry *entry);

/* Makes up an entry for a directory that exists only because a mapped prefix lies below it. */
struct cs_entry identity_of_ancestor(const char *path, size_t length);

/*
 * A materialized copy of a file carries that file's attributes in its name, so any process that
 * inherits the copy, and has the shim, sees the same file. The copy's unusual mode is the sign to
 * look there.
 */
#define IDENTITY_COPY_MODE (S_ISVTX | 0444)
#define IDENTITY_NAME_MAX 249 /* the kernel's limit on the name of a memfd */

/* Writes the name for a copy of the file that `st` describes. */
void identity_name_copy(char name[IDENTITY_NAME_MAX], const struct stat *st);
/* Whether a mode is that of a copy, or of a large file in a cache. Hardly any other file has it. */
bool identity_has_copy_mode(mode_t mode);
/*
 * `st` is what the kernel reports for `fd`. If that is a copy or a large file in the cache, this
 * replaces `st` with the attributes of the file that it stands for, and returns true.
 */
bool identity_recover(int fd, struct stat *st);

/* Whether `fd` is on a complete large file that is still in a cache. */
bool identity_is_cached_large(int fd);
/*
 * Finds the dataset and the entry of the large file that `fd` is on. If it returns true, the caller
 * puts `out->catalog_ref`. The file's name is not known, so its path is given as the prefix.
 */
bool identity_find_large(struct listed_file *out, int fd);

/*
 * Gives `st` the device and inode that the kernel has for `fd`. GPUDirect Storage goes by those to
 * find the drive and the file, so a large file that is opened with O_DIRECT must show them.
 */
int identity_use_kernel_ids(int fd, struct stat *st);

#endif
