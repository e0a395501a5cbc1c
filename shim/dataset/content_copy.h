/*
 * Makes a real file with one file's bytes, for when the kernel has to serve it: it is mapped, say,
 * or passed to another program. The copy is a sealed memfd.
 *
 * Each function returns a read-only descriptor, opened with `flags`, for the caller to close.
 *
 * Errors: -EBADMSG if the bytes are wrong or cannot be read, -EFBIG if RLIMIT_FSIZE does not allow
 *         the copy, or a shortage of descriptors or memory.
 */
#ifndef SHIM_DATASET_CONTENT_COPY_H
#define SHIM_DATASET_CONTENT_COPY_H

#include "shim/dataset/packed.h"

/* Copies a file that is in an open pack, or is empty. */
int content_copy(const struct listed_file *listed, struct packed *packed, int flags);

/*
 * Copies the file from an extent that has its own descriptor on a pack. That descriptor has the
 * lowest free number, so the copy replaces it. On failure it is closed.
 */
int content_copy_over_pack(const struct listed_file *listed, const struct cs_extent *extent,
			   int flags);

/*
 * Gives the program its own descriptor on a file that the agent has fetched, since other processes
 * may share the offset of `fetched`. A file that is large, or cannot be copied, is only reopened.
 */
int content_copy_fetched(const struct listed_file *listed, int fetched, int flags);

#endif
