/*
 * Lists a prefix on many threads. Where the server sorts its keys, a thread that has read a few
 * pages hands parts of its range to others, which suits a flat prefix as well as a deep tree. If
 * the server turns out not to sort, the listing starts again, and goes by directory.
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
#define QUEUED_MAX 65536
#define KEY_MAX 4096 /* of those that may bound a range */
#define UNSORTED (-EDOM)

/* The keys with `prefix` that sort after `after`, up to and including `until`. */
struct task {
	struct task *next;
	const char *prefix, *after, *until; /* the last two are empty where there is no bound */
	char text[];
};

struct lister {
	struct threads threads;
	struct s3 *s3;
	struct sink *sink;
	unsigned thread_limit;
	bool by_directory;
	atomic_int error;
	/* The key after each bound: added as one side saw it, and taken away as the other did. */
	_Atomic uint64_t seams;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t wake;
	struct task *tasks;
	atomic_uint queued, working;
};

/* How far a task has come. */
struct range {
	char until[KEY_MAX + 2];
	char first[KEY_MAX + 2], last[KEY_MAX + 2]; /* since the latest split */
	bool started, ended;
};

static int submit(struct lister *lister, const char *prefix, const char *after, const char *until)
{
	struct task *task =
		malloc(sizeof(*task) + strlen(prefix) + strlen(after) + strlen(until) + 3);
	char *text;

	if (!task)
		return -ENOMEM;
	task->prefix = task->text;
	task->after = text = stpcpy(task->text, prefix) + 1;
	task->until = text = stpcpy(text, after) + 1;
	stpcpy(text, until);

	pthread_mutex_lock(&lister->lock);
	task->next = lister->tasks;
	lister->tasks = task;
	lister->queued++;
	pthread_cond_signal(&lister->wake);
	pthread_mutex_unlock(&lister->lock);
	if (lister->working > 0)
		threads_grow(&lister->threads,
			     MIN(lister->queued + lister->working, lister->thread_limit));
	return 0;
}

static bool has_idle_threads(const struct lister *lister)
{
	return lister->queued + lister->working < lister->thread_limit;
}

static bool skip_if_nul(struct lister *lister, const struct s3_object *object)
{
	if (strlen(object->key) == object->key_length)
		return false;
	lister->sink->skip(lister->sink, object->key + strlen(lister->s3->prefix),
			   "its key goes on after a NUL");
	return true;
}

static int add_object(struct lister *lister, struct s3_object *object)
{
	char *path = object->key + strlen(lister->s3->prefix),
	     *end = object->key + object->key_length;
	const bool is_dir = end == path || end[-1] == '/';
	struct cs_entry entry = source_entry(is_dir ? S_IFDIR : S_IFREG);
	struct sink *sink = lister->sink;
	int rc;

	if (skip_if_nul(lister, object))
		return 0;
	if (is_dir && end > path && (end - path == 1 || end[-2] == '/')) {
		sink->skip(sink, path, "its path has an empty name in it");
		return 0;
	}
	if (is_dir && object->size > 0)
		sink->skip(sink, path, "its key ends in a slash, so its bytes have no name");
	if (end == path)
		return 0;
	if (object->mtime.tv_sec)
		entry.mtime = object->mtime;
	if (is_dir) {
		end[-1] = '\0';
	} else {
		entry.size = object->size;
		entry.tag = object->etag;
		entry.tag_length = object->etag ? strlen(object->etag) : 0;
	}
	rc = sink->add_key(sink, path, &entry);
	if (is_dir)
		end[-1] = '/';
	return rc;
}

static size_t common_length(const char *a, const char *b)
{
	size_t length = 0;

	while (a[length] && a[length] == b[length])
		length++;
	return length;
}

/*
 * The keys ahead are unknown, so this guesses: at each place where those just read agree, others
 * may differ. It gives away the furthest parts first.
 */
static int split(struct lister *lister, const char *prefix, struct range *range)
{
	const size_t agreed = common_length(range->first, range->last);
	const size_t from = MAX(agreed - MIN(agreed, THREADS_MAX), strlen(prefix));
	char bound[KEY_MAX + 2];
	int rc = 0;

	for (size_t i = from; rc == 0 && i <= agreed; i++) {
		if (!s3_bound_guess(bound, range->last, i, range->until))
			continue;
		rc = submit(lister, prefix, bound, range->until);
		stpcpy(range->until, bound);
	}
	stpcpy(range->first, range->last);
	return rc;
}

static int add_range_page(struct lister *lister, const struct task *task, struct range *range,
			  struct s3_page *page)
{
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < page->count && !range->ended; i++) {
		struct s3_object *object = &page->objects[i];
		const uint64_t hash = cs_hash(object->key, object->key_length, 0);

		if (object->is_group || object->key_length > KEY_MAX ||
		    strcmp(object->key, range->last) <= 0)
			return UNSORTED;
		if (!range->started) {
			lister->seams -= *task->after ? hash : 0;
			stpcpy(range->first, object->key);
		}
		range->started = true;
		range->ended = *range->until && strcmp(object->key, range->until) > 0;
		stpcpy(range->last, object->key);
		if (range->ended)
			lister->seams += hash;
		else
			rc = add_object(lister, object);
	}
	return rc;
}

static int list_range(struct lister *lister, struct s3_pager *pager, const struct task *task)
{
	struct range range = { 0 };
	int rc = 0;

	stpcpy(range.until, task->until);
	stpcpy(range.last, task->after);
	while (rc == 0 && !range.ended && !lister->error && (rc = s3_pager_next(pager)) > 0) {
		rc = add_range_page(lister, task, &range, &pager->page);
		if (rc == 0 && range.started && !range.ended && pager->page.truncated &&
		    pager->pages % PAGES_BETWEEN_SPLITS == 0 && has_idle_threads(lister))
			rc = split(lister, task->prefix, &range);
	}
	return rc;
}

static int run_task(struct lister *lister, struct web_request *request, const struct task *task);

static int add_group(struct lister *lister, struct s3_pager *pager, struct s3_object *group)
{
	if (!pager->by_directory || group->key_length <= strlen(pager->prefix) ||
	    group->key[group->key_length - 1] != '/') {
		stpcpy(pager->request->why, "the server listed a directory that was not asked for");
		return -EREMOTEIO;
	}
	if (skip_if_nul(lister, group))
		return 0;
	if (lister->queued < QUEUED_MAX)
		return submit(lister, group->key, "", "");
	return run_task(lister, pager->request, &(struct task){ NULL, group->key, "", "" });
}

static int list_directory(struct lister *lister, struct s3_pager *pager)
{
	int rc = 0;

	/* When all threads have work, a whole tree takes fewer requests than its directories. */
	pager->by_directory = has_idle_threads(lister) && strlen(pager->prefix) < KEY_MAX;
	while (rc == 0 && !lister->error && (rc = s3_pager_next(pager)) > 0) {
		rc = 0;
		for (size_t i = 0; rc == 0 && i < pager->page.count; i++) {
			struct s3_object *object = &pager->page.objects[i];

			rc = object->is_group ? add_group(lister, pager, object)
					      : add_object(lister, object);
		}
	}
	return rc;
}

static int run_task(struct lister *lister, struct web_request *request, const struct task *task)
{
	struct s3_pager pager = { lister->s3, request, task->prefix, task->after,
				  .probe = *task->after };
	int rc = lister->by_directory ? list_directory(lister, &pager)
				      : list_range(lister, &pager, task);

	s3_pager_release(&pager);
	return rc;
}

static void run_and_report(struct lister *lister, struct web_request *request,
			   const struct task *task)
{
	int none = 0, rc = lister->error ? 0 : run_task(lister, request, task);

	/* A server that cannot start after a key that it lacks may say so in any way. */
	if (*task->after && (rc == -EINVAL || rc == -ENOENT || rc == -EOPNOTSUPP || rc == -ELOOP))
		rc = UNSORTED;
	if (rc < 0 && atomic_compare_exchange_strong(&lister->error, &none, rc) && rc != UNSORTED &&
	    !lister->sink->failed)
		report("cannot list '%s': %s", lister->s3->web.source.name,
		       rc == -ENOMEM ? "out of memory" : request->why);
}

static void *work(void *arg)
{
	struct lister *lister = arg;
	struct web_request request = { 0 };

	http_init(&request.http, &lister->s3->web.settings);
	pthread_mutex_lock(&lister->lock);
	while (lister->tasks || lister->working > 0) {
		struct task *task = lister->tasks;

		if (!task) {
			pthread_cond_wait(&lister->wake, &lister->lock);
			continue;
		}
		lister->tasks = task->next;
		lister->working++;
		lister->queued--;
		pthread_mutex_unlock(&lister->lock);
		run_and_report(lister, &request, task);
		free(task);
		pthread_mutex_lock(&lister->lock);
		lister->working--;
	}
	pthread_cond_broadcast(&lister->wake);
	pthread_mutex_unlock(&lister->lock);
	http_release(&request.http);
	return NULL;
}

static int list_all(struct s3 *s3, struct sink *sink, bool by_directory)
{
	struct lister lister = {
		.threads = { work, &lister },
		.s3 = s3,
		.sink = sink,
		.thread_limit = MIN(s3->web.tuning->jobs ?: THREADS_MAX, THREADS_MAX),
		.by_directory = by_directory,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wake = PTHREAD_COND_INITIALIZER,
	};

	if (report_failed(submit(&lister, s3->prefix, "", ""), "list", s3->web.source.name))
		return -ENOMEM;
	threads_run_and_join(&lister.threads);
	return lister.error ?: lister.seams ? UNSORTED : 0;
}

int s3_list(struct source *source, struct sink *sink)
{
	struct s3 *s3 = (struct s3 *)source;
	int rc = list_all(s3, sink, false);

	return rc == UNSORTED ? sink->restart(sink) ?: list_all(s3, sink, true) : rc;
}
