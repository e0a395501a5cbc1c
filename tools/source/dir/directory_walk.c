/*
 * Lists a directory tree on many threads. Reading a directory and examining each batch of its names
 * are separate tasks, so one huge directory spreads over the threads as well as a deep tree does.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "tools/listing/filter.h"
#include "tools/source/dir/directory.h"
#include "tools/source/dir/nfs.h"
#include "tools/util/clock.h"
#include "tools/util/report.h"
#include "tools/util/threads.h"

#define BATCH_NAMES 32
#define DIRENT_BUFFER (64 << 10)
/* Past these, a thread does a task itself rather than queue it. That bounds memory. */
#define QUEUED_BATCHES_MAX 256
#define QUEUED_DIRS_MAX 65536
/* How many such tasks may nest. That bounds the stack. */
#define DEPTH_MAX 16

/* A directory. Its own entry is added last, when all that is in it has been seen. */
struct node {
	struct node *parent; /* kept alive to find cycles */
	atomic_uint refs;
	atomic_uint tasks;
	atomic_uint flags;
	struct cs_entry entry;
	enum filter_verdict verdict;
	enum nfs_renewal renewal; /* known once it is open */
	int fd;
	bool gone; /* it was deleted before it could be opened */
	char path[];
};

/* Some of a directory's names, each ended by a NUL. */
struct batch {
	const char *names;
	size_t length;
	bool may_be_stale; /* NFS's cache may have older attributes for them than the server has */
};

/* With no names, the task is to read the directory. */
struct task {
	struct task *next;
	struct node *dir;
	struct batch batch;
	char names[];
};

struct walk {
	struct directory *directory;
	struct sink *sink;
	atomic_int error;

	pthread_mutex_t lock;
	pthread_cond_t wake;
	struct task *batches, *dirs;
	unsigned batch_count, dir_count;
	unsigned working;
};

static _Thread_local unsigned task_depth;

static void run_task(struct walk *walk, struct task *task);

static void fail(struct walk *walk, int rc, const char *dir, const char *name)
{
	int none = 0;

	if (atomic_compare_exchange_strong(&walk->error, &none, rc))
		report("cannot list '%s%s%s%s%s': %s", walk->directory->path, *dir ? "/" : "", dir,
		       *name ? "/" : "", name, cs_strerror(rc));
}

/* Whether to make a call again after it failed with `rc`. If so, it has paused. */
static bool retry(struct walk *walk, int rc, unsigned *failures)
{
	if (!source_error_is_transient(rc) || *failures >= walk->directory->tuning.retries ||
	    walk->error)
		return false;
	clock_sleep_until(clock_now() + clock_backoff(++*failures));
	directory_recover(walk->directory, rc);
	return true;
}

static void add(struct walk *walk, const char *path, const struct cs_entry *entry)
{
	int rc = walk->error ? 0 : walk->sink->add(walk->sink, path, entry);

	if (rc < 0)
		walk->error = rc;
}

static void node_put(struct node *node)
{
	while (node && --node->refs == 0) {
		struct node *parent = node->parent;

		free(node);
		node = parent;
	}
}

static void end_task(struct walk *walk, struct node *dir)
{
	if (--dir->tasks > 0)
		return;
	if (dir->fd >= 0)
		close(dir->fd);
	dir->entry.flags |= dir->flags;
	if (!dir->gone)
		add(walk, dir->path, &dir->entry);
	node_put(dir);
}

static void submit(struct walk *walk, struct node *dir, struct batch batch)
{
	const size_t length = batch.length;
	struct task *task = malloc(sizeof(*task) + length);
	struct task **list = length ? &walk->batches : &walk->dirs;
	unsigned *count = length ? &walk->batch_count : &walk->dir_count;
	bool queued;

	if (!task) {
		fail(walk, -ENOMEM, dir->path, "");
		return;
	}
	*task = (struct task){ .dir = dir, .batch = batch };
	task->batch.names = memcpy(task->names, batch.names, length);
	dir->tasks++;

	pthread_mutex_lock(&walk->lock);
	queued =
		*count < (length ? QUEUED_BATCHES_MAX : QUEUED_DIRS_MAX) || task_depth >= DEPTH_MAX;
	if (queued) {
		task->next = *list;
		*list = task;
		++*count;
		pthread_cond_signal(&walk->wake);
	}
	pthread_mutex_unlock(&walk->lock);
	if (!queued)
		run_task(walk, task);
}

static void enter_dir(struct walk *walk, struct node *parent, const char *path,
		      const struct cs_entry *entry, enum filter_verdict verdict)
{
	struct node *dir = malloc(sizeof(*dir) + strlen(path) + 1);

	if (!dir) {
		fail(walk, -ENOMEM, path, "");
		return;
	}
	*dir = (struct node){ .parent = parent,
			      .refs = 1,
			      .tasks = 1,
			      .entry = *entry,
			      .verdict = verdict,
			      .fd = -1 };
	stpcpy(dir->path, path);
	if (parent)
		parent->refs++;
	submit(walk, dir, (struct batch){ .names = "" });
	end_task(walk, dir);
} /* NOLINT(clang-analyzer-unix.Malloc): the last reference frees it */

static bool is_ancestor(const struct node *dir, const struct stat *st)
{
	for (; dir; dir = dir->parent)
		if (dir->entry.dev == st->st_dev && dir->entry.ino == st->st_ino)
			return true;
	return false;
}

/* After ESTALE the directory's descriptor may be what is stale, so a retry goes by the root. */
static int stat_name(struct walk *walk, const struct node *dir, const char *path, struct stat *st,
		     int flags, bool renews)
{
	int rc = directory_stat(dir->fd, basename(path), st, flags, renews);

	for (unsigned failures = 0; retry(walk, rc, &failures);)
		rc = directory_stat(walk->directory->root, path, st, flags, true);
	return rc;
}

/* Replaces a link's attributes with its target's. One that leads nowhere stays a link. */
static int follow_link(struct walk *walk, const struct node *dir, const char *path, struct stat *st)
{
	struct stat target;
	int rc = stat_name(walk, dir, path, &target, 0, true);

	if (rc == -ENOENT || rc == -ENOTDIR || rc == -ELOOP || rc == -EACCES || rc == -ENAMETOOLONG)
		return 0;
	if (rc < 0)
		return rc;
	if (S_ISDIR(target.st_mode) && is_ancestor(dir, &target))
		report("keeping '%s/%s' as a link: it leads to a directory that holds it",
		       walk->directory->path, path);
	else
		*st = target;
	return 0;
}

static int add_link(struct walk *walk, const char *path, struct cs_entry *entry)
{
	char target[PATH_MAX];
	unsigned failures = 0;
	ssize_t length;
	int rc;

	do {
		length = readlinkat(walk->directory->root, path, target, sizeof(target) - 1);
		rc = length < 0 ? -errno : 0;
	} while (retry(walk, rc, &failures));
	if (rc < 0)
		return rc;
	entry->target = target;
	entry->target_length = length;
	add(walk, path, entry);
	entry->target = NULL;
	return 0;
}

static int add_file(struct walk *walk, const char *path, struct cs_entry entry)
{
	char tag[CS_DIGEST_TAG_LENGTH];
	unsigned failures = 0;
	int rc;

	do
		rc = directory_measure(walk->directory, path, &entry, tag);
	while (retry(walk, rc, &failures));
	if (rc < 0)
		return rc;
	directory_note_stamp(walk->directory, entry.ctime);
	add(walk, path, &entry);
	return 0;
}

static const char *special_kind(mode_t mode)
{
	return S_ISSOCK(mode)	? "it is a socket"
	       : S_ISFIFO(mode) ? "it is a FIFO"
				: "it is a device";
}

static int examine(struct walk *walk, struct node *dir, const char *name, bool may_be_stale)
{
	const struct directory *directory = walk->directory;
	enum filter_verdict verdict;
	struct cs_entry entry;
	char path[PATH_MAX];
	struct stat st;
	bool was_link;
	int rc;

	if (snprintf(path, sizeof(path), "%s%s%s", dir->path, *dir->path ? "/" : "", name) >=
	    PATH_MAX)
		return -ENAMETOOLONG;
	rc = stat_name(walk, dir, path, &st, AT_SYMLINK_NOFOLLOW, may_be_stale);
	was_link = rc == 0 && S_ISLNK(st.st_mode);
	if (was_link && directory->follow_links)
		rc = follow_link(walk, dir, path, &st);
	/* Another user's FUSE mount, say: a directory of which nothing can be known. */
	if (rc == -EACCES)
		st = (struct stat){ .st_mode = S_IFDIR };
	else if (rc < 0)
		return rc;

	entry = directory_entry(directory, path, &st, was_link);
	verdict = filter_judge(directory->definition, dir->verdict, path, S_ISDIR(st.st_mode));
	if (verdict == FILTER_DROP) {
		dir->flags |= CS_ENTRY_PARTIAL;
	} else if (S_ISDIR(st.st_mode)) {
		enter_dir(walk, dir, path, &entry, verdict);
	} else if (S_ISLNK(st.st_mode)) {
		return add_link(walk, path, &entry);
	} else if (S_ISREG(st.st_mode)) {
		return add_file(walk, path, entry);
	} else {
		dir->flags |= CS_ENTRY_PARTIAL;
		walk->sink->skip(walk->sink, path, special_kind(st.st_mode));
	}
	return 0;
}

static void examine_batch(struct walk *walk, struct node *dir, struct batch batch)
{
	const char *end = batch.names + batch.length;

	for (const char *name = batch.names; name < end && !walk->error; name += strlen(name) + 1) {
		int rc = examine(walk, dir, name, batch.may_be_stale);

		/* It was deleted after its directory was read. */
		if (rc < 0 && rc != -ENOENT)
			fail(walk, rc, dir->path, name);
	}
}

/* What one read of a directory gave, and how much of that has been taken. */
struct dirents {
	char *buffer;
	size_t length, taken;
	bool may_be_stale; /* these, and all that follow */
};

/* Takes up to `most` names, and packs them into the part of the buffer that has been consumed. */
static size_t take_batch(struct dirents *from, const struct node *dir, size_t most,
			 struct batch *out)
{
	size_t count = 0;

	*out = (struct batch){ .names = from->buffer, .may_be_stale = from->may_be_stale };
	while (count < most && from->taken < from->length) {
		const struct dirent64 *entry = (const void *)(from->buffer + from->taken);
		const size_t size = strlen(entry->d_name) + 1;

		from->taken += entry->d_reclen;
		if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
			continue;
		/* A name that came without its type came without attributes. */
		if (entry->d_type == DT_UNKNOWN && dir->renewal != NFS_NO_RENEWAL)
			out->may_be_stale = true;
		memmove(from->buffer + out->length, entry->d_name, size);
		out->length += size;
		count++;
	}
	return count;
}

/* The first few are examined here and now, so that NFS sends attributes with the next names too. */
static void deal_names(struct walk *walk, struct node *dir, struct dirents *dirents)
{
	bool keeps_renewing = true;
	struct batch batch;

	if (dir->renewal == NFS_RENEWAL_BY_DIRECTORY) {
		keeps_renewing = take_batch(dirents, dir, NFS_STATS_BETWEEN_READS, &batch) ==
				 NFS_STATS_BETWEEN_READS;
		examine_batch(walk, dir, batch);
	}
	while (take_batch(dirents, dir, BATCH_NAMES, &batch) > 0)
		submit(walk, dir, batch);
	if (!keeps_renewing)
		dirents->may_be_stale = true;
}

static int read_names(struct walk *walk, struct node *dir, int fd, char *buffer)
{
	struct dirents dirents = { .buffer = buffer,
				   .may_be_stale = dir->renewal == NFS_RENEWAL_BY_FILE };

	for (ssize_t n; !walk->error && (n = getdents64(fd, buffer, DIRENT_BUFFER)) != 0;) {
		if (n < 0)
			return -errno;
		dirents.length = n;
		dirents.taken = 0;
		deal_names(walk, dir, &dirents);
	}
	return 0;
}

static enum nfs_renewal renewal_of(const struct node *dir, dev_t dev)
{
	if (dir->parent && dir->parent->entry.dev == dev)
		return dir->parent->renewal;
	return nfs_renewal_of(dir->fd, dev);
}

/* With `nocto`, only renewing the directory tells the client that a name leads to a new file. */
static int bypass_cache(const struct node *dir, int fd)
{
	if (dir->renewal == NFS_NO_RENEWAL)
		return 0;
	if (dir->renewal == NFS_RENEWAL_BY_FILE)
		return nfs_renew(fd, "", AT_EMPTY_PATH) ?: nfs_drop_names(fd);
	return nfs_drop_names(fd);
}

static int try_read_dir(struct walk *walk, struct node *dir, char *buffer)
{
	const struct directory *directory = walk->directory;
	int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC | (directory->read_flags & O_NOFOLLOW);
	int fd = openat(directory->root, *dir->path ? dir->path : ".", flags);
	struct stat st;
	int rc;

	if (fd < 0)
		return -errno;
	/* Names are of no use without the right to search. */
	rc = fstatat(fd, ".", &st, 0) == 0 ? 0 : -errno;
	if (rc == 0 && dir->fd < 0) {
		dir->fd = fd;
		dir->renewal = renewal_of(dir, st.st_dev);
	}
	if (rc == 0)
		rc = bypass_cache(dir, fd) ?: read_names(walk, dir, fd, buffer);
	if (fd != dir->fd)
		close(fd);
	return rc;
}

static void read_dir(struct walk *walk, struct node *dir)
{
	char *buffer = malloc(DIRENT_BUFFER);
	unsigned failures = 0;
	int rc = -ENOMEM;

	/* A second attempt repeats names, which a listing allows. */
	while (buffer && retry(walk, rc = try_read_dir(walk, dir, buffer), &failures))
		continue;
	free(buffer);

	if (*dir->path && (rc == -EACCES || rc == -EPERM)) {
		dir->flags |= CS_ENTRY_REFUSED;
		report("cannot list '%s/%s': %s (kept as a directory that refuses access)",
		       walk->directory->path, dir->path, cs_strerror(rc));
	} else if (*dir->path && (rc == -ENOENT || rc == -ENOTDIR || rc == -ELOOP)) {
		dir->flags |= CS_ENTRY_PARTIAL; /* it went away after it was seen */
		dir->gone = rc == -ENOENT && dir->fd < 0;
	} else if (rc < 0) {
		fail(walk, rc, dir->path, "");
	}
}

static void run_task(struct walk *walk, struct task *task)
{
	task_depth++;
	if (task->batch.length > 0)
		examine_batch(walk, task->dir, task->batch);
	else if (!walk->error)
		read_dir(walk, task->dir);
	task_depth--;
	end_task(walk, task->dir);
	free(task);
}

/* Batches go first, since each holds a descriptor open. The caller has the lock. */
static struct task *pop_task(struct walk *walk)
{
	struct task *task = walk->batches ? walk->batches : walk->dirs;

	if (task && task == walk->batches) {
		walk->batches = task->next;
		walk->batch_count--;
	} else if (task) {
		walk->dirs = task->next;
		walk->dir_count--;
	}
	return task;
}

static void *work(void *arg)
{
	struct walk *walk = arg;

	pthread_mutex_lock(&walk->lock);
	for (struct task *task; (task = pop_task(walk)) || walk->working > 0;) {
		if (!task) {
			pthread_cond_wait(&walk->wake, &walk->lock);
			continue;
		}
		walk->working++;
		pthread_mutex_unlock(&walk->lock);
		run_task(walk, task);
		pthread_mutex_lock(&walk->lock);
		walk->working--;
	}
	pthread_cond_broadcast(&walk->wake);
	pthread_mutex_unlock(&walk->lock);
	return NULL;
}

int directory_list(struct source *source, struct sink *sink)
{
	struct directory *directory = (struct directory *)source;
	unsigned failures = 0, threads = directory->tuning.jobs ?: source->first_jobs;
	struct walk walk = {
		.directory = directory,
		.sink = sink,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wake = PTHREAD_COND_INITIALIZER,
	};
	struct cs_entry root;
	struct stat st;
	int rc;

	do
		rc = directory_stat(directory->root, "", &st, AT_EMPTY_PATH, true);
	while (retry(&walk, rc, &failures));
	if (report_failed(rc, "list", directory->path))
		return rc;
	root = cs_entry_from_stat(&st);
	enter_dir(&walk, NULL, "", &root, filter_root(directory->definition));
	threads_run(directory->local ? MIN(threads, 2 * threads_processors()) : threads, work,
		    &walk);
	if (walk.error == 0)
		directory_await_clock(directory);
	return walk.error;
}
