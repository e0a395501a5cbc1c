/*
 * Lists a prefix on many threads, in one of two ways.
 *
 * By range: where the server sorts its keys, a thread that has read a few pages hands parts of its
 * range of keys to other threads. That suits a flat prefix as well as a deep tree. The two sides of
 * each split must agree on the first key after it, or some keys might be missed.
 *
 * By directory: if the keys come out of order, or two sides disagree, the listing starts again, and
 * each directory becomes a task of its own.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cachestore/host/base/hash.h"
#include "tools/source/s3/s3_bound.h"
#include "tools/source/s3/s3_pager.h"
#include "tools/util/report.h"
#include "tools/util/threads.h"

#define THREADS_MAX 32
/* Each split wastes up to a page, where a range runs into the next. */
#define PAGES_BETWEEN_SPLITS 4
/* A split tries this many positions in a key, before the one at which the keys differ. */
#define SPLIT_POSITIONS_MAX THREADS_MAX
/* Past this many queued tasks, a thread lists a subdirectory itself. That bounds memory. */
#define QUEUED_MAX 65536
/* A longer key cannot bound a range. */
#define KEY_MAX 4096
#define KEY_BUFFER_SIZE (KEY_MAX + 2)
/* The result of a listing by range that cannot be trusted. */
#define UNSORTED (-EDOM)

/* A task lists the keys with `prefix` that sort after `after`, up to and including `until`. */
struct task {
	struct task *next;
	const char *prefix;
	const char *after, *until; /* each is empty if there is no such bound */
	char text[];		   /* holds the three strings */
};

struct lister {
	struct threads threads;
	struct s3 *s3;
	struct sink *sink;
	unsigned thread_limit;
	bool by_directory;
	atomic_int error;
	/*
	 * At each split, the lower range adds the hash of the first key past its end, and the upper
	 * range subtracts the hash of its own first key. If they all agree, the sum ends as 0.
	 */
	_Atomic uint64_t split_checksum;

	pthread_mutex_t lock; /* is held to change the fields below */
	pthread_cond_t wakeup;
	struct task *tasks;
	atomic_uint queued, running; /* how many tasks are; these may be read without the lock */
};

/* How far a task has come in a listing by range. */
struct range {
	char until[KEY_BUFFER_SIZE]; /* each split lowers this */
	char first[KEY_BUFFER_SIZE]; /* the first key since the latest split */
	char last[KEY_BUFFER_SIZE];  /* the latest key, or the task's `after` before any has come */
	bool has_started;	     /* some key has come */
	bool has_ended;		     /* a key past `until` has come */
};

/* Copies a string to *cursor, moves that past the copy, and returns the copy. */
static const char *append_string(char **cursor, const char *string)
{
	char *copy = *cursor;

	*cursor = stpcpy(copy, string) + 1;
	return copy;
}

static int submit(struct lister *lister, const char *prefix, const char *after, const char *until)
{
	const size_t text_size = (strlen(prefix) + 1) + (strlen(after) + 1) + (strlen(until) + 1);
	struct task *task = malloc(sizeof(*task) + text_size);
	char *cursor;

	if (!task)
		return -ENOMEM;
	cursor = task->text;
	task->prefix = append_string(&cursor, prefix);
	task->after = append_string(&cursor, after);
	task->until = append_string(&cursor, until);

	pthread_mutex_lock(&lister->lock);
	task->next = lister->tasks;
	lister->tasks = task;
	lister->queued++;
	pthread_cond_signal(&lister->wakeup);
	pthread_mutex_unlock(&lister->lock);
	/* The first task comes before any worker runs, and only a worker may add threads. */
	if (lister->running > 0)
		threads_grow(&lister->threads,
			     MIN(lister->queued + lister->running, lister->thread_limit));
	return 0;
}

static bool has_idle_threads(const struct lister *lister)
{
	return lister->queued + lister->running < lister->thread_limit;
}

/* Returns the part of an object's key that is its path in the dataset. */
static char *path_of(const struct lister *lister, const struct s3_object *object)
{
	return object->key + strlen(lister->s3->prefix);
}

/* Returns whether a key has a NUL in it, and if so notes it as skipped. */
static bool skip_if_nul(struct lister *lister, const struct s3_object *object)
{
	if (strlen(object->key) == object->key_length)
		return false;
	lister->sink->skip(lister->sink, path_of(lister, object), "its key has a NUL byte in it");
	return true;
}

static struct cs_entry entry_of(const struct s3_object *object, mode_t type)
{
	struct cs_entry entry = source_entry(type);

	if (object->mtime.tv_sec != 0)
		entry.mtime = object->mtime;
	return entry;
}

static int add_file(struct sink *sink, const char *path, const struct s3_object *object)
{
	struct cs_entry entry = entry_of(object, S_IFREG);

	entry.size = object->size;
	if (object->etag) {
		entry.tag = object->etag;
		entry.tag_length = strlen(object->etag);
	}
	return sink->add_key(sink, path, &entry);
}

/* A key that ends in a slash stands for a directory. `path` is empty for the prefix itself. */
static int add_directory(struct sink *sink, char *path, const struct s3_object *object)
{
	const struct cs_entry entry = entry_of(object, S_IFDIR);
	const size_t length = strlen(path);
	int rc;

	if (length == 1 || (length > 1 && path[length - 2] == '/')) {
		sink->skip(sink, path, "its path has an empty name in it");
		return 0;
	}
	if (object->size > 0)
		sink->skip(sink, path, "its key ends in a slash, so it cannot be served as a file");
	if (length == 0)
		return 0;
	/* The slash is put back, since the pager may need the key to ask for the next page. */
	path[length - 1] = '\0';
	rc = sink->add_key(sink, path, &entry);
	path[length - 1] = '/';
	return rc;
}

static int add_object(struct lister *lister, const struct s3_object *object)
{
	char *path = path_of(lister, object);

	if (skip_if_nul(lister, object))
		return 0;
	if (*path == '\0' || object->key[object->key_length - 1] == '/')
		return add_directory(lister->sink, path, object);
	return add_file(lister->sink, path, object);
}

static size_t common_length(const char *a, const char *b)
{
	size_t length = 0;

	while (a[length] && a[length] == b[length])
		length++;
	return length;
}

/*
 * Hands parts of the rest of a range to other threads. The keys ahead are unknown, so this guesses:
 * at each position where the keys just read agree, later keys may differ. The earliest position
 * gives the furthest part, which goes first.
 */
static int split_range(struct lister *lister, const char *prefix, struct range *range)
{
	const size_t common = common_length(range->first, range->last);
	const size_t earliest = common > SPLIT_POSITIONS_MAX ? common - SPLIT_POSITIONS_MAX : 0;
	char bound[KEY_BUFFER_SIZE];

	for (size_t position = MAX(earliest, strlen(prefix)); position <= common; position++) {
		int rc;

		if (!s3_bound_guess(bound, range->last, position, range->until))
			continue;
		rc = submit(lister, prefix, bound, range->until);
		if (rc < 0)
			return rc;
		stpcpy(range->until, bound);
	}
	stpcpy(range->first, range->last);
	return 0;
}

static uint64_t hash_key(const struct s3_object *object)
{
	return cs_hash(object->key, object->key_length, 0);
}

/* Adds the next object of a listing by range, unless it lies past the range's end. */
static int add_to_range(struct lister *lister, const struct task *task, struct range *range,
			const struct s3_object *object)
{
	if (object->is_prefix || object->key_length > KEY_MAX)
		return UNSORTED;
	if (strcmp(object->key, range->last) <= 0)
		return UNSORTED;
	stpcpy(range->last, object->key);

	if (!range->has_started) {
		range->has_started = true;
		stpcpy(range->first, object->key);
		if (*task->after)
			lister->split_checksum -= hash_key(object);
	}
	if (*range->until && strcmp(object->key, range->until) > 0) {
		range->has_ended = true;
		lister->split_checksum += hash_key(object);
		return 0;
	}
	return add_object(lister, object);
}

static bool should_split(const struct lister *lister, const struct s3_pager *pager,
			 const struct range *range)
{
	if (!range->has_started || range->has_ended || !pager->page.truncated)
		return false;
	return pager->page_count % PAGES_BETWEEN_SPLITS == 0 && has_idle_threads(lister);
}

static int list_by_range(struct lister *lister, struct s3_pager *pager, const struct task *task)
{
	const struct s3_page *page = &pager->page;
	struct range range = { 0 };

	stpcpy(range.until, task->until);
	stpcpy(range.last, task->after);
	while (!range.has_ended && !lister->error) {
		int rc = s3_pager_next(pager);

		if (rc <= 0)
			return rc;
		for (size_t i = 0; i < page->count && !range.has_ended; i++) {
			rc = add_to_range(lister, task, &range, &page->objects[i]);
			if (rc != 0)
				return rc;
		}
		if (should_split(lister, pager, &range)) {
			rc = split_range(lister, task->prefix, &range);
			if (rc != 0)
				return rc;
		}
	}
	return 0;
}

static int run_task(struct lister *lister, struct web_request *request, const struct task *task);

/* Lists the directory that a common prefix stands for, or queues a task for it. */
static int list_subdirectory(struct lister *lister, struct s3_pager *pager,
			     const struct s3_object *subdirectory)
{
	const struct task task = { .prefix = subdirectory->key, .after = "", .until = "" };

	/* A prefix that is no longer than its parent's would make the listing go on for ever. */
	if (!pager->by_directory || subdirectory->key_length <= strlen(pager->prefix) ||
	    subdirectory->key[subdirectory->key_length - 1] != '/')
		return web_fail(pager->request, -EREMOTEIO,
				"the server listed a directory that was not asked for");
	if (skip_if_nul(lister, subdirectory))
		return 0;
	if (lister->queued >= QUEUED_MAX)
		return run_task(lister, pager->request, &task);
	return submit(lister, task.prefix, task.after, task.until);
}

static int list_by_directory(struct lister *lister, struct s3_pager *pager)
{
	/* If all threads have work, it takes fewer requests to list this whole subtree at once. */
	pager->by_directory = has_idle_threads(lister) && strlen(pager->prefix) < KEY_MAX;
	while (!lister->error) {
		int rc = s3_pager_next(pager);

		if (rc <= 0)
			return rc;
		for (size_t i = 0; i < pager->page.count; i++) {
			const struct s3_object *object = &pager->page.objects[i];

			if (object->is_prefix)
				rc = list_subdirectory(lister, pager, object);
			else
				rc = add_object(lister, object);
			if (rc != 0)
				return rc;
		}
	}
	return 0;
}

static int run_task(struct lister *lister, struct web_request *request, const struct task *task)
{
	struct s3_pager pager = {
		.s3 = lister->s3,
		.request = request,
		.prefix = task->prefix,
		.after = task->after,
		.starts_with_one_key = *task->after != '\0', /* a guessed range may well be empty */
	};
	int rc;

	if (lister->by_directory)
		rc = list_by_directory(lister, &pager);
	else
		rc = list_by_range(lister, &pager, task);
	s3_pager_release(&pager);
	return rc;
}

/* Ends the listing, and reports the error if it is the first. */
static void fail_task(struct lister *lister, const struct web_request *request,
		      const struct task *task, int rc)
{
	int no_error = 0;

	/* A server that cannot start after a key that it lacks may say so in any of these ways. */
	if (*task->after && (rc == -EINVAL || rc == -ENOENT || rc == -EOPNOTSUPP || rc == -ELOOP))
		rc = UNSORTED;
	if (!atomic_compare_exchange_strong(&lister->error, &no_error, rc))
		return;
	if (rc != UNSORTED && !lister->sink->failed)
		report("cannot list '%s': %s", lister->s3->web.source.name,
		       rc == -ENOMEM ? "out of memory" : request->why);
}

/* Waits for a task. Returns NULL once none is queued, and none is running that might add one. */
static struct task *begin_task(struct lister *lister)
{
	struct task *task;

	pthread_mutex_lock(&lister->lock);
	while (!lister->tasks && lister->running > 0)
		pthread_cond_wait(&lister->wakeup, &lister->lock);
	task = lister->tasks;
	if (task) {
		lister->tasks = task->next;
		lister->running++;
		lister->queued--;
	} else {
		pthread_cond_broadcast(&lister->wakeup);
	}
	pthread_mutex_unlock(&lister->lock);
	return task;
}

/* The caller goes on to begin_task(), which wakes the other threads if this task was the last. */
static void end_task(struct lister *lister, struct task *task)
{
	free(task);
	pthread_mutex_lock(&lister->lock);
	lister->running--;
	pthread_mutex_unlock(&lister->lock);
}

static void *run_worker(void *arg)
{
	struct lister *lister = arg;
	struct web_request request = { 0 };
	struct task *task;

	http_init(&request.http, &lister->s3->web.settings);
	while ((task = begin_task(lister))) {
		const int rc = lister->error ? 0 : run_task(lister, &request, task);

		if (rc < 0)
			fail_task(lister, &request, task, rc);
		end_task(lister, task);
	}
	http_release(&request.http);
	return NULL;
}

static int list_all(struct s3 *s3, struct sink *sink, bool by_directory)
{
	const unsigned jobs = s3->web.tuning->jobs;
	struct lister lister = {
		.threads = { .work = run_worker, .arg = &lister },
		.s3 = s3,
		.sink = sink,
		.thread_limit = jobs > 0 ? MIN(jobs, THREADS_MAX) : THREADS_MAX,
		.by_directory = by_directory,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wakeup = PTHREAD_COND_INITIALIZER,
	};
	const int rc = submit(&lister, s3->prefix, "", "");

	if (report_failed(rc, "list", s3->web.source.name))
		return rc;
	threads_run_and_join(&lister.threads);
	if (lister.error)
		return lister.error;
	return lister.split_checksum == 0 ? 0 : UNSORTED;
}

int s3_list(struct source *source, struct sink *sink)
{
	struct s3 *s3 = (struct s3 *)source;
	int rc = list_all(s3, sink, false);

	if (rc != UNSORTED)
		return rc;
	rc = sink->restart(sink);
	if (rc != 0)
		return rc;
	return list_all(s3, sink, true);
}
