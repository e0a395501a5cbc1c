/*
 * Lists a directory tree on many threads. Reading a directory and examining each batch of its names
 * are separate tasks, so one huge directory spreads over the threads as well as a deep tree does.
 * This file queues and runs the tasks, and keeps each directory for as long as they need it.
 */
#include "tools/source/dir/directory_walk.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "tools/util/clock.h"
#include "tools/util/report.h"
#include "tools/util/threads.h"

/* Past these limits, a thread runs a new task itself rather than queue it. That bounds memory. */
#define QUEUED_BATCHES_MAX 256
#define QUEUED_DIRS_MAX 65536
/* Only so many tasks may run one inside another. That bounds the thread's stack. */
#define TASK_DEPTH_MAX 16
#define LOCAL_THREADS_PER_PROCESSOR 2

/* A task examines its batch of names. If the batch is empty, it reads the directory. */
struct walk_task {
	struct walk_task *next;
	struct walk_dir *dir;
	struct name_batch batch;
	char names[];
};

static _Thread_local unsigned task_depth;

void walk_fail(struct walk *walk, int rc, const char *dir, const char *name)
{
	int no_error = 0;

	if (atomic_compare_exchange_strong(&walk->error, &no_error, rc))
		report("cannot list '%s%s%s%s%s': %s", walk->directory->path, *dir ? "/" : "", dir,
		       *name ? "/" : "", name, cs_strerror(rc));
}

bool walk_wait_to_retry(struct walk *walk, int rc, unsigned *failures)
{
	if (!source_error_is_transient(rc) || *failures >= walk->directory->tuning.retries ||
	    walk->error)
		return false;
	++*failures;
	clock_sleep_until(clock_now() + clock_backoff(*failures));
	directory_recover(walk->directory, rc);
	return true;
}

void walk_add(struct walk *walk, const char *path, const struct cs_entry *entry)
{
	int rc;

	if (walk->error)
		return;
	rc = walk->sink->add(walk->sink, path, entry);
	if (rc < 0)
		walk->error = rc; /* the sink has reported it */
}

/* Drops a reference. A directory that is freed drops its reference to its parent in turn. */
static void unref_dir(struct walk_dir *dir)
{
	while (dir && --dir->refs == 0) {
		struct walk_dir *parent = dir->parent;

		free(dir);
		dir = parent;
	}
}

/* The last of a directory's tasks to end closes the directory, and adds its entry. */
static void end_task(struct walk *walk, struct walk_dir *dir)
{
	if (--dir->tasks > 0)
		return;
	if (dir->fd >= 0)
		close(dir->fd);
	dir->entry.flags |= dir->flags;
	if (!dir->is_gone)
		walk_add(walk, dir->path, &dir->entry);
	unref_dir(dir);
}

static void run_task(struct walk *walk, struct walk_task *task)
{
	task_depth++;
	if (task->batch.length > 0)
		walk_examine_batch(walk, task->dir, task->batch);
	else if (!walk->error)
		walk_read_dir(walk, task->dir);
	task_depth--;
	end_task(walk, task->dir);
	free(task);
}

/* Pushes a new task onto a stack, or runs it at once if the stack has `limit` tasks already. */
static void submit(struct walk *walk, struct walk_stack *stack, unsigned limit,
		   struct walk_dir *dir, struct name_batch batch)
{
	struct walk_task *task = malloc(sizeof(*task) + batch.length);
	bool is_queued;

	if (!task) {
		walk_fail(walk, -ENOMEM, dir->path, "");
		return;
	}
	*task = (struct walk_task){ .dir = dir, .batch = batch };
	memcpy(task->names, batch.names, batch.length);
	task->batch.names = task->names;
	dir->tasks++;

	pthread_mutex_lock(&walk->lock);
	is_queued = stack->count < limit || task_depth >= TASK_DEPTH_MAX;
	if (is_queued) {
		task->next = stack->top;
		stack->top = task;
		stack->count++;
		pthread_cond_signal(&walk->wakeup);
	}
	pthread_mutex_unlock(&walk->lock);
	if (!is_queued)
		run_task(walk, task);
}

void walk_submit_batch(struct walk *walk, struct walk_dir *dir, struct name_batch batch)
{
	submit(walk, &walk->batches, QUEUED_BATCHES_MAX, dir, batch);
}

void walk_submit_dir(struct walk *walk, struct walk_dir *parent, const char *path,
		     const struct cs_entry *entry, enum filter_verdict verdict)
{
	const struct name_batch no_names = { .names = "" };
	struct walk_dir *dir = malloc(sizeof(*dir) + strlen(path) + 1);

	if (!dir) {
		walk_fail(walk, -ENOMEM, path, "");
		return;
	}
	*dir = (struct walk_dir){
		.parent = parent,
		.refs = 1,
		.tasks = 1, /* this call counts as one, so `dir` is freed even if submit() fails */
		.entry = *entry,
		.verdict = verdict,
		.fd = -1,
	};
	stpcpy(dir->path, path);
	if (parent)
		parent->refs++;
	submit(walk, &walk->dirs, QUEUED_DIRS_MAX, dir, no_names);
	end_task(walk, dir);
} /* NOLINT(clang-analyzer-unix.Malloc): the last reference frees it */

/*
 * Returns a queued task, or NULL. Batches go first, since each keeps its directory's descriptor
 * open. The caller holds the lock.
 */
static struct walk_task *pop_task(struct walk *walk)
{
	struct walk_stack *stack = walk->batches.top ? &walk->batches : &walk->dirs;
	struct walk_task *task = stack->top;

	if (task) {
		stack->top = task->next;
		stack->count--;
	}
	return task;
}

/* Runs tasks until none is queued, and no other thread is running one that might submit more. */
static void *run_worker(void *arg)
{
	struct walk *walk = arg;

	pthread_mutex_lock(&walk->lock);
	for (;;) {
		struct walk_task *task = pop_task(walk);

		if (!task && walk->busy_threads == 0)
			break;
		if (!task) {
			pthread_cond_wait(&walk->wakeup, &walk->lock);
			continue;
		}
		walk->busy_threads++;
		pthread_mutex_unlock(&walk->lock);
		run_task(walk, task);
		pthread_mutex_lock(&walk->lock);
		walk->busy_threads--;
	}
	pthread_cond_broadcast(&walk->wakeup);
	pthread_mutex_unlock(&walk->lock);
	return NULL;
}

static unsigned thread_count(const struct directory *directory)
{
	unsigned count = directory->tuning.jobs;

	if (count == 0)
		count = directory->source.first_jobs;
	if (directory->is_local)
		count = MIN(count, LOCAL_THREADS_PER_PROCESSOR * threads_processors());
	return count;
}

int directory_list(struct source *source, struct sink *sink)
{
	struct directory *directory = (struct directory *)source;
	struct walk walk = {
		.directory = directory,
		.sink = sink,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wakeup = PTHREAD_COND_INITIALIZER,
	};
	unsigned failures = 0;
	struct cs_entry root;
	struct stat st;
	int rc;

	do
		rc = directory_stat(directory->root_fd, "", &st, AT_EMPTY_PATH, true);
	while (walk_wait_to_retry(&walk, rc, &failures));
	if (report_failed(rc, "list", directory->path))
		return rc;

	root = cs_entry_from_stat(&st);
	walk_submit_dir(&walk, NULL, "", &root, filter_root(directory->definition));
	threads_run(thread_count(directory), run_worker, &walk);
	if (walk.error == 0)
		directory_wait_for_tick(directory);
	return walk.error;
}
