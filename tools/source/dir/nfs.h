/*
 * Gets current attributes from NFS, in few calls.
 *
 * A client answers stat from its cache for up to a minute, and after that makes a call for each
 * file. But reading a directory from the server, with READDIRPLUS, renews the attributes of all the
 * names in it. So a listing drops the client's copy of each directory before it reads that, and
 * asks about a single file only where the names may have come without attributes.
 */
#ifndef TOOLS_SOURCE_DIR_NFS_H
#define TOOLS_SOURCE_DIR_NFS_H

#include <sys/types.h>

enum nfs_renewal {
	NFS_NO_RENEWAL,		  /* it is not NFS */
	NFS_RENEWAL_BY_DIRECTORY, /* reading a directory renews its names' attributes */
	NFS_RENEWAL_BY_FILE,	  /* only nfs_renew() does */
};

/*
 * The client goes on asking for attributes with the names only if, between two reads of the
 * directory, it has seen a stat of so many of its names.
 */
#define NFS_STATS_BETWEEN_READS 9

/* For the file system of an open directory, whose device is `dev`. */
enum nfs_renewal nfs_renewal_of(int fd, dev_t dev);

/* Makes the next read of an open directory come from the server. */
int nfs_drop_names(int fd);
/* Renews the attributes of one file, named as for fstatat(), at the cost of a call. */
int nfs_renew(int dirfd, const char *path, int flags);
/* Renews each directory above an absolute path, so that a look-up sees any rename on the way. */
void nfs_renew_ancestors(const char *path);

#endif
