/*
 * Gets current attributes from NFS, in few calls to the server.
 *
 * A client answers stat from its cache for up to a minute, and after that makes a call for each
 * file. But reading a directory from the server, with READDIRPLUS, revalidates the attributes of
 * all the names in it. So a listing drops the client's copy of each directory before it reads that,
 * and asks about a single file only where the names may have come without attributes.
 *
 * Errors: 0 or a negative errno. The functions do no harm on other file systems.
 */
#ifndef TOOLS_SOURCE_DIR_NFS_H
#define TOOLS_SOURCE_DIR_NFS_H

#include <sys/types.h>

/* How to get current attributes for the names in a directory. */
enum nfs_revalidation {
	NFS_REVALIDATE_NEVER,	     /* the directory is not on NFS */
	NFS_REVALIDATE_BY_DIRECTORY, /* reading the directory is enough */
	NFS_REVALIDATE_BY_FILE,	     /* each name needs nfs_revalidate() */
};

/*
 * The client goes on asking for attributes with the names only if, between two reads of the
 * directory, it has seen a stat of so many of its names.
 */
#define NFS_STATS_BETWEEN_READS 9

/* Returns what works on the mount of an open directory, whose device is `dev`. */
enum nfs_revalidation nfs_revalidation_of(int fd, dev_t dev);

/* Makes the next read of an open directory come from the server. */
int nfs_drop_names(int fd);
/* Gets the attributes of one file from the server. The file is named as for fstatat(). */
int nfs_revalidate(int dirfd, const char *path, int flags);
/* Revalidates each directory above an absolute path, so that a lookup sees any rename there. */
void nfs_revalidate_ancestors(const char *path);

#endif
