#include "tools/source/dir/directory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "tools/source/common/kind.h"
#include "tools/source/dir/nfs.h"
#include "tools/util/clock.h"
#include "tools/util/report.h"
#include "tools/util/threads.h"
#include "tools/util/volume.h"

#ifndef FUSE_SUPER_MAGIC
#define FUSE_SUPER_MAGIC 0x65735546
#endif

#define LOCAL_JOBS 32
#define REMOTE_JOBS 128
/*
 * On FUSE, close() does not wait: the kernel passes closes on later, twelve at a time. A file takes
 * at least three other requests, so with over 36 in flight the closes can fall behind for good,
 * until the file server has no descriptor left for anyone who uses the mount.
 */
#define FUSE_JOBS 32
/* A stamp this recent may be given out again, allowing for a server's clock being behind ours. */
#define RECENT_SECONDS 300
#define RANGE_MAX (4 << 20)

static int open_root(const char *path)
{
	int fd;

	nfs_renew_ancestors(path);
	fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

void directory_recover(const struct directory *directory, int rc)
{
	int fd = rc == -ESTALE || rc == -ENOTCONN ? open_root(directory->path) : -1;
	struct statfs fs;

	if (fd < 0)
		return;
	/* If the export was unmounted, this is the empty directory under it, and no substitute. */
	if (fstatfs(fd, &fs) == 0 && fs.f_type == directory->fs_type)
		dup3(fd, directory->root, O_CLOEXEC);
	close(fd);
}

int directory_ready_file(int fd)
{
	struct statx type;

	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &type) != 0)
		return -errno;
	if (!S_ISREG(type.stx_mode))
		return SOURCE_CHANGED;
	return fcntl(fd, F_SETFL, 0) == 0 ? 0 : -errno;
}

int directory_check_version(struct fetch *fetch, const struct stat *st)
{
	const struct timespec stamps[] = { st->st_mtim, st->st_ctim };

	if (!cs_entry_matches(&fetch->entry, st))
		return SOURCE_CHANGED;
	if (fetch->entry.flags & CS_ENTRY_DECLARED)
		return source_check_seen(fetch, source_seen_of(stamps, sizeof(stamps)));
	return source_check_seen(fetch, CS_SEEN_LISTED);
}

int directory_check_read_file(struct fetch *fetch, int fd)
{
	struct stat st;

	return fstat(fd, &st) == 0 ? directory_check_version(fetch, &st) : -errno;
}

int directory_fetch_result(const struct directory *directory, int rc)
{
	directory_recover(directory, rc);
	return rc == -ENOENT || rc == -ENOTDIR || rc == -ELOOP || rc == -ENXIO ? SOURCE_CHANGED
									       : rc;
}

int directory_plan_read(const struct directory *directory, const struct fetch *fetch, size_t done,
			struct iovec parts[2], char *excess)
{
	const bool is_last = fetch->offset + fetch->length == fetch->entry.size;

	parts[0] = (struct iovec){ fetch->data + done, fetch->length - done };
	parts[1].iov_base = excess;
	parts[1].iov_len = 1;
	return is_last && directory_may_misstate(directory, &fetch->entry) ? 2 : 1;
}

static int read_range(struct directory *directory, int fd, const struct fetch *fetch)
{
	struct iovec parts[2];
	char excess;

	for (size_t done = 0; done < fetch->length;) {
		const int count = directory_plan_read(directory, fetch, done, parts, &excess);
		const off_t at = (off_t)(fetch->offset + done);
		const ssize_t n = count > 1 ? preadv(fd, parts, count, at)
					    : pread(fd, parts->iov_base, parts->iov_len, at);

		if (n < 0)
			return -errno;
		done += n;
		if (n == 0 || done > fetch->length)
			return directory_refuse_size(directory, fetch);
	}
	return 0;
}

void directory_note_stamp(struct directory *directory, struct timespec stamp)
{
	double grain = stamp.tv_nsec ? 0.02 : stamp.tv_sec % 2 ? 1.02 : 2.02;
	double known = directory->grain;

	/* One odd second shows that the clock does not count in twos. */
	if (grain != known && (known < 1 || grain == 1.02) &&
	    stamp.tv_sec >= time(NULL) - RECENT_SECONDS)
		directory->grain = grain;
}

void directory_await_clock(struct directory *directory)
{
	clock_sleep_until(clock_now() + directory->grain);
	directory->grain = 0;
}

static bool mode_lets_read(const struct stat *st)
{
	if (st->st_uid == geteuid())
		return st->st_mode & S_IRUSR;
	if (st->st_gid == getegid() || group_member(st->st_gid))
		return st->st_mode & S_IRGRP;
	return st->st_mode & S_IROTH;
}

/*
 * No fetch shows whether an empty file may be read, so the source is asked. A server is spared that
 * call where the mode lets the user read without root's privilege, which the server may not honour.
 */
static uint32_t judge_empty_file(const struct directory *directory, const char *path,
				 const struct stat *st)
{
	const bool mode_grants = mode_lets_read(st);

	if (!directory->local && mode_grants && (geteuid() != 0 || (st->st_mode & S_IROTH)))
		return 0;
	if (faccessat(directory->root, path, R_OK, 0) == 0)
		return mode_grants ? 0 : CS_ENTRY_ACL_READABLE;
	return errno == EACCES ? CS_ENTRY_REFUSED : 0;
}

struct cs_entry directory_entry(const struct directory *directory, const char *path,
				const struct stat *st, bool is_link)
{
	struct cs_entry entry = cs_entry_from_stat(st);

	if (directory->loose_inodes)
		entry.flags |= CS_ENTRY_LOOSE_INODE;
	if (is_link && !S_ISLNK(st->st_mode))
		entry.flags |= CS_ENTRY_FOLLOWED;
	if (S_ISREG(st->st_mode) && st->st_size == 0)
		entry.flags |= judge_empty_file(directory, path, st);
	return entry;
}

int directory_stat(int dirfd, const char *path, struct stat *st, int flags, bool renews)
{
	const int rc = renews ? nfs_renew(dirfd, path, flags) : 0;

	if (rc < 0)
		return rc;
	return fstatat(dirfd, path, st, flags) == 0 ? 0 : -errno;
}

static int describe(struct directory *directory, struct fetch *fetch)
{
	const char *path = *fetch->path ? fetch->path : ".";
	const bool is_nfs = directory->fs_type == NFS_SUPER_MAGIC;
	struct stat st;
	int rc = directory_stat(directory->root, path, &st, AT_SYMLINK_NOFOLLOW, is_nfs);
	const bool is_link = rc == 0 && S_ISLNK(st.st_mode);

	if (is_link)
		rc = directory_stat(directory->root, path, &st, 0, true);
	if (rc == 0) {
		fetch->entry = directory_entry(directory, path, &st, is_link);
		rc = directory_measure(directory, path, &fetch->entry, fetch->data);
	}
	if (rc != 0) {
		snprintf(fetch->why, sizeof(fetch->why), "%s", cs_strerror(rc));
		return directory_fetch_result(directory, rc);
	}
	directory_note_stamp(directory, fetch->entry.ctime);
	return 0;
}

int directory_read(struct directory *directory, struct request_queue *feed, struct fetch *fetch)
{
	int fd, rc;

	if (fetch->describe)
		return describe(directory, fetch);
	if (cs_digest_tag_is_on(&fetch->entry))
		return directory_fetch_result(directory,
					      directory_read_measured(directory, feed, fetch));
	fd = openat(directory->root, fetch->path, directory->read_flags);
	if (fd < 0)
		return directory_fetch_result(directory, -errno);
	rc = directory_ready_file(fd);
	if (rc == 0)
		rc = read_range(directory, fd, fetch);
	/* After the read, so that a change during it shows too. */
	if (rc == 0)
		rc = directory_check_read_file(fetch, fd);
	close(fd);
	return directory_fetch_result(directory, rc);
}

struct readers {
	struct threads threads;
	struct directory *directory;
	struct request_queue *feed;
};

static void *read_until_done(void *arg)
{
	struct readers *readers = arg;
	struct request_queue *feed = readers->feed;

	for (struct fetch *fetch; (fetch = feed->take(feed, true));) {
		threads_grow(&readers->threads, feed->jobs);
		feed->give(feed, fetch, directory_read(readers->directory, feed, fetch));
	}
	return NULL;
}

void directory_fetch_threads(struct source *source, struct request_queue *feed)
{
	struct readers readers = { { read_until_done, &readers },
				   (struct directory *)source,
				   feed };

	threads_run_and_join(&readers.threads);
	directory_await_clock(readers.directory);
}

static void directory_close(struct source *source)
{
	struct directory *directory = (struct directory *)source;

	close(directory->root);
	free(directory->misstated.hashes);
	free(directory);
}

static int choose_engine(struct source *source, enum source_io io)
{
	int rc = io == SOURCE_IO_THREADS ? -ENOSYS : directory_probe_uring();

	if (rc < 0 && io == SOURCE_IO_URING) {
		report("cannot use io_uring: %s (leave out --io, and threads take its place)",
		       cs_strerror(rc));
		return rc;
	}
	source->fetch = rc == 0 ? directory_fetch_uring : directory_fetch_threads;
	source->engine = rc == 0 ? "io_uring" : "threads";
	return 0;
}

static unsigned first_jobs(long fs_type)
{
	if (fs_type == FUSE_SUPER_MAGIC)
		return FUSE_JOBS;
	return volume_is_local(fs_type) ? LOCAL_JOBS : REMOTE_JOBS;
}

static bool is_regular_file(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && S_ISREG(st.st_mode);
}

static bool follows_links(const struct cs_definition *definition)
{
	return cs_definition_get(definition, SOURCE_KEY_FOLLOW_LINKS, NULL) ||
	       cs_definition_get(definition, SOURCE_KEY_MANIFEST, NULL) ||
	       is_regular_file(cs_definition_get(definition, CS_KEY_SOURCE, NULL));
}

static int directory_open(struct source **out, const char *path,
			  const struct cs_definition *definition,
			  const struct source_tuning *tuning)
{
	struct directory *directory;
	struct statfs fs = { 0 };
	struct stat st = { 0 };
	int root = open_root(path);

	if (report_failed(root, "open source", path))
		return root;
	directory = malloc(sizeof(*directory));
	if (!directory) {
		close(root);
		report_failed(-ENOMEM, "open source", path);
		return -ENOMEM;
	}
	fstatfs(root, &fs); /* an unknown kind counts as remote */
	fstat(root, &st);
	*directory = (struct directory){
		.source = { .list = directory_list,
			    .close = directory_close,
			    .name = path,
			    .first_jobs = first_jobs(fs.f_type),
			    .range_max = RANGE_MAX },
		.definition = definition,
		.tuning = *tuning,
		.path = path,
		.root = root,
		/* O_NONBLOCK, in case a file has become a FIFO since it was listed. */
		.read_flags = O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK,
		.follow_links = follows_links(definition),
		.local = volume_is_local(fs.f_type),
		.fs_type = fs.f_type,
		.dev = st.st_dev,
		.misstated.lock = PTHREAD_MUTEX_INITIALIZER,
		.loose_inodes = fs.f_type == FUSE_SUPER_MAGIC,
	};
	if (fs.f_type == FUSE_SUPER_MAGIC)
		directory->source.most_jobs = MAX(tuning->jobs, FUSE_JOBS);
	if (!directory->follow_links)
		directory->read_flags |= O_NOFOLLOW;
	if (choose_engine(&directory->source, tuning->io) < 0) {
		directory_close(&directory->source);
		return -ENOSYS;
	}
	*out = &directory->source;
	return 0;
}

const struct source_kind directory_kind = {
	.name = "a path",
	.address_is_file = is_regular_file,
	.manifest = SOURCE_MANIFEST_OPTIONAL,
	.has_modes = true,
	.can_follow_links = true,
	.remedy = "check that it is mounted here, and that this user may read it",
	.open = directory_open,
};
