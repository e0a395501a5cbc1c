/*
 * What the three parts of a directory's listing share. directory_walk.c hands out tasks to threads.
 * A task either reads the names in a directory, in directory_walk_read.c, or examines a batch of
 * those names, in directory_walk_examine.c. Each kind of task submits tasks of the other kind.
 *
 * Errors:  a task records its failure with walk_fail(). The remaining tasks then do nothing.
 * Threads: calls may overlap, even for one directory.
 */
#ifndef TOOLS_SOURCE_DIR_DIRECTORY_WALK_H
#define TOOLS_SOURCE_DIR_DIRECTORY_WALK_H

#include <stdatomic.h>

#include "tools/listing/filter.h"
#include "tools/source/dir/directory.h"
#include "tools/source/dir/nfs.h"

/* A directory that is being listed. Its own entry is added last, when its flags are known. */
struct walk_dir {
	struct walk_dir *parent; /* kept in memory, so that a link to an ancestor can be noticed */
	atomic_uint refs;	 /* one until its tasks are done, and one for each subdirectory */
	atomic_uint tasks;	 /* how many have not ended yet */
	atomic_uint flags;	 /* to be added to those of `entry` */
	struct cs_entry entry;
	enum filter_verdict verdict;
	enum nfs_revalidation revalidation; /* known once it is open */
	int fd;				    /* -1 until it is open */
	bool is_gone;			    /* it was deleted before it could be opened */
	char path[];			    /* from the root, for which it is empty */
};

/* Some of a directory's names, each ended by a NUL. */
struct name_batch {
	const char *names;
	size_t length;
	bool may_be_stale; /* NFS's cache may have older attributes for them than the server has */
};

/* A stack of tasks, which is private to directory_walk.c. */
struct walk_stack {
	struct walk_task *top;
	unsigned count;
};

struct walk {
	struct directory *directory;
	struct sink *sink;
	atomic_int error;

	pthread_mutex_t lock; /* protects the fields below */
	pthread_cond_t wakeup;
	struct walk_stack batches, dirs;
	unsigned busy_threads;
};

/* These are in directory_walk.c. */

/* Has a directory listed, and then added to the sink. `parent` is NULL for the root. */
void walk_submit_dir(struct walk *walk, struct walk_dir *parent, const char *path,
		     const struct cs_entry *entry, enum filter_verdict verdict);
/* Has a batch of names examined, which must not be empty. The names are copied. */
void walk_submit_batch(struct walk *walk, struct walk_dir *dir, struct name_batch batch);
/* Adds a name to the sink, unless the walk has failed. */
void walk_add(struct walk *walk, const char *path, const struct cs_entry *entry);
/* Fails the walk, and reports the error if it is the first. `dir` and `name` may be empty. */
void walk_fail(struct walk *walk, int rc, const char *dir, const char *name);
/*
 * Returns whether a call that gave `rc` should be made again, and if so pauses first. `failures`
 * counts for that one call, and starts at 0.
 */
bool walk_wait_to_retry(struct walk *walk, int rc, unsigned *failures);

/* This is in directory_walk_read.c. It opens a directory, and submits its names in batches. */
void walk_read_dir(struct walk *walk, struct walk_dir *dir);

/* This is in directory_walk_examine.c. It adds each file or link, and submits each directory. */
void walk_examine_batch(struct walk *walk, struct walk_dir *dir, struct name_batch batch);

#endif
