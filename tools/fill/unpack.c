#include "tools/fill/unpack.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/read/large.h"
#include "cachestore/read/index_query.h"
#include "cachestore/write/pack_writer.h"
#include "tools/archive/extract.h"
#include "tools/util/array.h"
#include "tools/util/report.h"
#include "tools/util/threads.h"

/* A request for one member costs about as much as this many more bytes of the shard. */
#define REQUEST_BYTES (64 << 10)
#define WORTHWHILE_DIVISOR 16

/* Reads the missing members a shard at a time. */
struct cursor {
	struct cs_members *members;
	struct cs_member ahead;
	int rc; /* of reading that */
};

/* One shard, and what is missing of it. */
struct group {
	struct cs_shard shard;
	struct cs_member *members; /* by place, so those that have no offset come last */
	size_t count;
	char path[PATH_MAX];
};

static void cursor_start(struct cursor *cursor, struct cs_members *members)
{
	cursor->members = members;
	cursor->rc = cs_members_rewind(members) ?: cs_members_next(members, &cursor->ahead);
}

/*
 * Returns 1 with the next group, 0 at the end, or an error. The caller frees `members`
 * regardless.
 */
static int cursor_next(struct cursor *cursor, const struct cs_index *index, struct group *group)
{
	const uint64_t id = cursor->ahead.shard;

	group->count = 0;
	for (; cursor->rc > 0 && cursor->ahead.shard == id;
	     cursor->rc = cs_members_next(cursor->members, &cursor->ahead))
		if (!array_append(group->members, group->count, cursor->ahead))
			return cursor->rc = -ENOMEM;
	if (cursor->rc < 0 || group->count == 0)
		return cursor->rc;
	return cs_shard_find(index, id, &group->shard, group->path) < 0 ? -EBADMSG : 1;
}

static bool has_offsets(const struct group *group)
{
	return !(group->members[group->count - 1].locator & CS_LOCATOR_SEQUENTIAL);
}

static bool is_cheaper_by_range(const struct group *group)
{
	uint64_t cost = 0;

	for (size_t i = 0; i < group->count; i++)
		cost += group->members[i].size + (i > 0 ? REQUEST_BYTES : 0);
	return has_offsets(group) && cost < group->shard.file.size / 2;
}

static int64_t cost_of(const struct group *group)
{
	uint64_t cost = 0;

	for (size_t i = 0; i < group->count; i++)
		cost += cs_file_cost(group->members[i].size);
	return (int64_t)cost;
}

/*
 * There is no other way to a compressed shard's members, so one at a time may pass the limits on
 * size while it is unpacked. But each refill of a full dataset must not download one for a few
 * files.
 */
static bool may_overdraw(const struct unpack *unpack, const struct group *group)
{
	const struct fill *fill = unpack->fill;
	const int64_t size = (int64_t)group->shard.file.size;
	const int64_t cached = (int64_t)(fill->result->totals.bytes - fill->result->missing_bytes);
	const int64_t worthwhile = MIN(MIN(size / WORTHWHILE_DIVISOR, cached + 1), cost_of(group));

	return !has_offsets(group) && unpack->to_download.count == 0 &&
	       unpack->room >= worthwhile &&
	       cs_disk_free(fill->request->cache, fill->room.limits.min_free) >=
		       size + MIN(unpack->room, cost_of(group));
}

static int plan_by_range(struct unpack *unpack, const struct group *group)
{
	return array_append(unpack->by_range, unpack->by_range_count, group->shard.id) ? 0
										       : -ENOMEM;
}

static int plan_group(struct unpack *unpack, const struct group *group)
{
	const int64_t size = (int64_t)group->shard.file.size, cost = cost_of(group);
	struct fill *fill = unpack->fill;
	int fd = cs_spool_open(&fill->spool, &group->shard);

	if (fd >= 0) {
		unpack->room -= cost;
		return close(fd) == 0 ? 0 : -errno;
	}
	if (is_cheaper_by_range(group))
		return plan_by_range(unpack, group);
	if (size + cost <= unpack->room || may_overdraw(unpack, group)) {
		unpack->room -= size + cost;
		return shards_add(&unpack->to_download, &group->shard);
	}
	unpack->put_off = true;
	fill->room.reached = fill->room.tightest;
	return has_offsets(group) ? plan_by_range(unpack, group) : 0;
}

int unpack_plan(struct unpack *unpack)
{
	const struct cs_index *index = &unpack->fill->update.index;
	struct group group = { 0 };
	struct cursor cursor = { 0 };
	int rc;

	if (!cs_shard_any(index))
		return 0;
	unpack->room = cs_quota_left(&unpack->fill->room);
	rc = cs_members_open(&unpack->members, index, &unpack->fill->slots, unpack->fill->wanted);
	if (rc == 0)
		cursor_start(&cursor, unpack->members);
	while (rc == 0 && (rc = cursor_next(&cursor, index, &group)) > 0)
		rc = plan_group(unpack, &group);
	free(group.members);
	return rc;
}

struct work {
	struct unpack *unpack;
	struct ingest *store;
	struct progress *progress;
	atomic_int error;

	pthread_mutex_t lock; /* guards the rest */
	struct cursor cursor;
};

struct worker {
	struct extract extract;
	struct work *work;
	struct group group;
	size_t done; /* members of the group */
	char buffer[CS_LARGE_MIN];
};

static int read_piece(struct worker *worker, const struct cs_member *member, uint64_t at,
		      size_t length)
{
	ssize_t n;

	if (member->locator & CS_LOCATOR_SEQUENTIAL)
		return extract_read(&worker->extract, worker->buffer, length,
				    at + length == member->size);
	n = pread(worker->extract.fd, worker->buffer, length, (off_t)(member->locator + at));
	return (size_t)n == length ? 0 : n < 0 ? -errno : -EIO;
}

/*
 * Hard links have one place, and the bytes there may come only once, so they are stored
 * together.
 */
static int store_files(struct worker *worker, struct ingest_file *files, size_t count)
{
	const struct cs_member *member = &worker->group.members[worker->done];
	struct work *work = worker->work;
	struct cs_entry entry;
	size_t begun = 0;
	int rc = 0;

	while (rc == 0 && begun < count) {
		rc = cs_index_at(&work->unpack->fill->update.index, member[begun].position, &entry,
				 NULL)
			     ?: ingest_begin(work->store, &files[begun], &entry);
		begun += rc == 0;
	}
	if (rc == INGEST_NO_ROOM)
		rc = 0;
	for (uint64_t at = 0; rc == 0 && begun > 0 && at < member->size;
	     at += sizeof(worker->buffer)) {
		const size_t length = MIN(member->size - at, sizeof(worker->buffer));

		rc = read_piece(worker, member, at, length);
		for (size_t i = 0; rc == 0 && i < begun; i++)
			rc = ingest_put(work->store, &files[i], at, worker->buffer, length);
		work->progress->bytes += begun * length;
	}
	for (size_t i = 0; i < begun; i++) {
		const int ended = ingest_end(work->store, &files[i], rc == 0);

		rc = rc ?: ended;
	}
	work->unpack->stored += begun;
	work->progress->files += begun;
	return rc;
}

static int store_next(struct worker *worker)
{
	const struct group *group = &worker->group;
	const struct cs_member *first = &group->members[worker->done];
	struct ingest_file *files;
	size_t count = 1;
	int rc;

	while (worker->done + count < group->count && first[count].locator == first->locator)
		count++;
	files = calloc(count, sizeof(*files));
	rc = files ? store_files(worker, files, count) : -ENOMEM;
	free(files);
	worker->done += count;
	if (!*worker->extract.why)
		return rc;
	report("cannot unpack '%s' from '%s/%s': %s", worker->extract.member,
	       worker->work->unpack->fill->source->name, group->path, worker->extract.why);
	worker->work->unpack->failed += count;
	worker->extract.why[0] = '\0';
	return 0;
}

static int offer(struct extract *extract, uint64_t place)
{
	struct worker *worker = (struct worker *)extract;
	const struct group *group = &worker->group;

	if (worker->done < group->count && group->members[worker->done].locator == place)
		return store_next(worker);
	return worker->work->error;
}

static int walk_for_the_rest(struct worker *worker)
{
	const struct fill *fill = worker->work->unpack->fill;
	const struct cs_shard *shard = &worker->group.shard;
	struct extract *extract = &worker->extract;
	int rc = 0;

	if (extract_has_same_rules(extract))
		rc = extract_walk(extract);
	if (rc < 0 && !*extract->why)
		return rc;
	if (worker->done < worker->group.count) {
		report("cannot unpack '%s/%s': %s", fill->source->name, shard->path,
		       *extract->why ? extract->why
				     : "it is not as it was listed (run the fill again)");
		worker->work->unpack->failed += worker->group.count - worker->done;
	}
	return 0;
}

static int unpack_group(struct worker *worker)
{
	struct fill *fill = worker->work->unpack->fill;
	const struct group *group = &worker->group;
	const int fd = cs_spool_open(&fill->spool, &group->shard);
	int rc = 0;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	worker->extract = (struct extract){ &fill->update.dataset.definition, &group->shard, fd,
					    fill->archive, .offer = offer };
	worker->done = 0;
	/* Its members take its place. */
	cs_quota_release(&fill->room, (int64_t)group->shard.file.size);
	while (rc == 0 && worker->done < group->count &&
	       !(group->members[worker->done].locator & CS_LOCATOR_SEQUENTIAL))
		rc = store_next(worker);
	if (rc == 0 && worker->done < group->count)
		rc = walk_for_the_rest(worker);
	close(fd);
	return rc ?: cs_spool_remove(&fill->spool, group->shard.id);
}

static void *unpack_until_done(void *arg)
{
	struct work *work = arg;
	struct worker *worker = calloc(1, sizeof(*worker));
	int rc = worker ? 1 : -ENOMEM;

	while (rc > 0 && !work->error) {
		worker->work = work;
		pthread_mutex_lock(&work->lock);
		rc = cursor_next(&work->cursor, &work->unpack->fill->update.index, &worker->group);
		pthread_mutex_unlock(&work->lock);
		if (rc > 0)
			rc = unpack_group(worker) ?: 1;
	}
	if (rc < 0)
		work->error = rc;
	if (worker)
		free(worker->group.members);
	free(worker);
	return NULL;
}

int unpack_spooled(struct unpack *unpack, struct ingest *store, struct progress *progress)
{
	struct work work = { unpack, store, progress, .lock = PTHREAD_MUTEX_INITIALIZER };

	if (!unpack->members)
		return 0;
	cursor_start(&work.cursor, unpack->members);
	threads_run(threads_processors(), unpack_until_done, &work);
	return work.error;
}

void unpack_release(struct unpack *unpack)
{
	cs_members_close(unpack->members);
	shards_release(&unpack->to_download);
	free(unpack->by_range);
}
