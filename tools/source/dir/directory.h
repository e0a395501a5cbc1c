/* A mounted directory as a source: directory_walk.c lists it, and two engines read it. */
#ifndef TOOLS_SOURCE_DIR_DIRECTORY_H
#define TOOLS_SOURCE_DIR_DIRECTORY_H

#include <pthread.h>
#include <sys/uio.h>

#include "cachestore/host/read/digest_tag.h"
#include "tools/source/common/source.h"

/* The files that turned out longer or shorter than they were listed. */
struct misstated {
	_Atomic bool is_wanted; /* another listing may follow */
	pthread_mutex_t lock;	/* guards the rest */
	uint64_t *hashes;	/* of their paths */
	size_t count;
	bool is_sorted;
};

struct directory {
	struct source source;
	const struct cs_definition *definition;
	struct source_tuning tuning;
	const char *path;
	int root;
	long fs_type;
	dev_t dev;
	int read_flags; /* for opening a file */
	bool follow_links;
	bool local;	      /* its calls cost processor time rather than round trips */
	bool loose_inodes;    /* see CS_ENTRY_LOOSE_INODE */
	_Atomic double grain; /* the coarsest tick of its clock among recent stamps */
	struct misstated misstated;
	_Atomic bool has_digests; /* some listed file has one as its version */
};

/* The rest is for the parts of this source. */

int directory_list(struct source *source, struct sink *sink);

/* As fstatat(). With `renews`, the attributes come from the server and not from NFS's cache. */
int directory_stat(int dirfd, const char *path, struct stat *st, int flags, bool renews);
/* The entry for what stat found at a path from the root. `is_link` is what lstat found there. */
struct cs_entry directory_entry(const struct directory *directory, const char *path,
				const struct stat *st, bool is_link);

/*
 * A file that is written twice within one tick of the source's clock keeps its stamps. So a listing
 * notes each, and ends only after that tick has. Any later change then shows.
 */
void directory_note_stamp(struct directory *directory, struct timespec stamp);
void directory_await_clock(struct directory *directory);

/*
 * Gives a listed file its true size, by reading it, where the mount's cannot be trusted. `file` may
 * then point to `tag`.
 */
int directory_measure(struct directory *directory, const char *path, struct cs_entry *file,
		      char tag[CS_DIGEST_TAG_LENGTH]);
/* Whether a file may go on past its listed size. */
bool directory_may_misstate(const struct directory *directory, const struct cs_entry *file);
/* Returns SOURCE_CHANGED for a file of another length, which the next listing will measure. */
int directory_refuse_size(struct directory *directory, const struct fetch *fetch);
/* A fetch of a file whose version is a digest. It spills what has no room. */
int directory_read_measured(struct directory *directory, struct request_queue *feed,
			    struct fetch *fetch);

void directory_fetch_threads(struct source *source, struct request_queue *feed);
void directory_fetch_uring(struct source *source, struct request_queue *feed);
/* 0 if this process may use io_uring, with the operations that a fetch needs. */
int directory_probe_uring(void);

/* One whole fetch, with blocking calls. */
int directory_read(struct directory *directory, struct request_queue *feed, struct fetch *fetch);
/*
 * Sets out the read of what a fetch lacks after `done` bytes, and returns the number of parts.
 * Where the file should end and might not, a second part takes the one byte that would show it.
 */
int directory_plan_read(const struct directory *directory, const struct fetch *fetch, size_t done,
			struct iovec parts[2], char *excess);
/* Readies a file opened with `read_flags` for reading, unless it has become something else. */
int directory_ready_file(int fd);
/* 0 if `st` is of the version to be fetched, else SOURCE_CHANGED. */
int directory_check_version(struct fetch *fetch, const struct stat *st);
/* The same, for an open file that has just been read. */
int directory_check_read_file(struct fetch *fetch, int fd);
/* Turns the error of a fetch into its result for the feed. */
int directory_fetch_result(const struct directory *directory, int rc);
/* Opens the root again after ESTALE, since it may be the root's handle that went stale. */
void directory_recover(const struct directory *directory, int rc);

#endif
