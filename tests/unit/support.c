#include "tests/unit/support.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/read/large.h"
#include "cachestore/host/read/pack.h"
#include "cachestore/host/runtime/miss_protocol.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/cache_admin.h"
#include "cachestore/write/draft.h"
#include "cachestore/write/pack_writer.h"
#include "cachestore/write/slot_update.h"

#define SORT_MEMORY (64 << 10) /* so little that a listing of a thousand names spills */

char scratch[CS_CACHE_PATH_MAX];
struct sample sample;

void scratch_create(void)
{
	const char *parent = getenv("TMPDIR");
	char path[PATH_MAX];

	cr_assert(realpath(parent ? parent : "/tmp", path));
	cr_assert_lt(snprintf(scratch, sizeof(scratch), "%s/larder-unit.XXXXXX", path),
		     (int)sizeof(scratch));
	cr_assert(mkdtemp(scratch));
}

void scratch_remove(void)
{
	cs_remove(scratch);
}

static const char *join(const char *dir, const char *name)
{
	static char paths[4][CS_PATH_MAX];
	static unsigned turn;

	return cs_path(paths[turn++ % COUNT_OF(paths)], "%s/%s", dir, name);
}

const char *scratch_path(const char *name)
{
	return join(scratch, name);
}

uint64_t random_below(uint64_t bound)
{
	static uint64_t draws;

	draws++;
	return cs_hash(&draws, sizeof(draws), 0) % bound;
}

void random_fill(void *data, size_t length)
{
	for (size_t i = 0; i < length; i++)
		((unsigned char *)data)[i] = random_below(256);
}

void limit_file_size(uint64_t bytes)
{
	const struct rlimit limit = { bytes, RLIM_INFINITY };

	signal(SIGXFSZ, SIG_IGN);
	cr_assert_eq(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static void start_listing(void)
{
	cs_listing_close(sample.listing);
	cr_assert_eq(cs_listing_open(&sample.listing, &sample.update.dataset, SORT_MEMORY), 0);
	sample_add_dir("");
}

void sample_create(void)
{
	scratch_create();
	cr_assert_eq(cs_cache_prepare(scratch), 0);
	cr_assert_eq(cs_cache_add_drive(&sample.cache, scratch), 0);
	cr_assert_eq(cs_update_open(&sample.update, &sample.cache, SAMPLE_PREFIX), 0);
	start_listing();
}

void sample_remove(void)
{
	cs_slots_close(&sample.slots);
	cs_listing_close(sample.listing);
	cs_update_close(&sample.update);
	scratch_remove();
}

const char *sample_path(const char *name)
{
	return join(sample.update.dataset.dir, name);
}

static int count_name(const char *name, void *count)
{
	(void)name;
	++*(int *)count;
	return 0;
}

int sample_count(const char *dir)
{
	int count = 0;

	cr_assert_eq(cs_each_name(sample_path(dir), count_name, &count), 0);
	return count;
}

void sample_add(const char *path, struct cs_entry entry)
{
	check(cs_listing_add(sample.listing, path, &entry) == 0, "%s", path);
}

void sample_add_dir(const char *path)
{
	sample_add(path, (struct cs_entry){ .mode = S_IFDIR | 0755 });
}

void sample_add_file(const char *path, uint64_t size)
{
	sample_add(path, (struct cs_entry){ .mode = S_IFREG | 0644, .size = size });
}

static void open_slots(void)
{
	const uint64_t next_id = sample.update.index.next_id;

	cs_slots_close(&sample.slots);
	cr_assert_eq(cs_slots_open(&sample.slots, &sample.update.dataset, next_id, true), 0);
	for (uint64_t id = 1; id < next_id; id++)
		check(cs_slots_ensure(&sample.slots, id) >= 0);
}

struct cs_changes sample_publish(void)
{
	struct cs_definition definition = { 0 };
	struct cs_changes changes;

	cs_definition_add(&definition, CS_KEY_PREFIX, SAMPLE_PREFIX);
	cs_definition_add(&definition, CS_KEY_SOURCE, "/source");
	cr_assert_eq(
		cs_listing_compare(sample.listing, cs_update_index(&sample.update), NULL, &changes),
		0);
	cr_assert_eq(cs_update_publish(&sample.update, sample.listing, &definition), 0);
	open_slots();
	start_listing();
	return changes;
}

struct cs_entry sample_find(const char *path)
{
	const struct cs_index *index = &sample.update.index;
	struct cs_entry entry = index->root;

	for (const char *name = path; *name; name += *name == '/') {
		size_t length = strcspn(name, "/");

		check(cs_index_find(index, entry.id, name, length, &entry) == 0, "%s", path);
		name += length;
	}
	return entry;
}

void sample_content(uint64_t id, uint64_t offset, char *data, size_t length)
{
	for (size_t i = 0; i < length; i++)
		data[i] = (char)(1 + (id * 31 + offset + i) % 251);
}

/* The caller frees it. */
static char *content_of(const struct cs_entry *entry, uint64_t *checksum)
{
	char *data = malloc(entry->size);

	check(data);
	sample_content(entry->id, 0, data, entry->size);
	*checksum = cs_checksum(sample.update.dataset.seed, entry->id, 0, data, entry->size);
	return data;
}

static void store_large(const struct cs_entry *entry, const char *data)
{
	struct cs_draft *draft;

	cr_assert_eq(cs_draft_open(&draft, &sample.update.dataset, entry), 0);
	cr_assert_eq(cs_draft_start(draft, entry->size, false), 0);
	for (uint64_t at = 0; at < entry->size; at += CS_SPAN_SIZE)
		cr_assert_geq(cs_draft_put(draft, data + at, at), 0);
	cr_assert_eq(cs_draft_confirm(draft, 0, entry->size, CS_SEEN_LISTED), 0);
	cr_assert_eq(cs_draft_finish(draft, &sample.slots, CS_NEVER_STOP), 0);
	cs_draft_close(draft);
}

void sample_store(const char *const *paths)
{
	struct cs_pack_writer *writer;

	cr_assert_eq(cs_pack_writer_open(&writer, &sample.slots, ROOMY_PACK), 0);
	for (; *paths; paths++) {
		const struct cs_entry entry = sample_find(*paths);
		struct cs_slot slot = { 0 };
		char *data = content_of(&entry, &slot.checksum);

		if (entry.size >= CS_LARGE_MIN)
			store_large(&entry, data);
		else
			check(cs_pack_writer_add(writer, entry.id, slot, data, entry.size) == 0);
		free(data);
	}
	cr_assert_eq(cs_pack_writer_commit(writer), 0);
	cs_pack_writer_close(writer);
}

struct cs_slot sample_slot(const char *path)
{
	struct cs_slot slot;

	check(cs_slots_get(&sample.slots, sample_find(path).id, &slot) == 0, "%s", path);
	return slot;
}

static int open_copy(const struct cs_entry *entry, struct cs_slot slot)
{
	struct cs_pack pack;

	if (slot.pack == CS_PACK_LARGE)
		return cs_large_open(&sample.update.dataset, entry, 0);
	return cs_pack_open(&pack, &sample.update.dataset, slot.pack) == 0 ? pack.fd : -1;
}

bool sample_is_cached(const char *path)
{
	const struct cs_entry entry = sample_find(path);
	const struct cs_slot slot = sample_slot(path);
	char *expected, *found;
	uint64_t checksum;
	bool right;
	int fd;

	if (slot.pack == CS_PACK_NONE)
		return false;
	expected = content_of(&entry, &checksum);
	found = malloc(entry.size);
	fd = open_copy(&entry, slot);
	right = found && cs_read_at(fd, found, entry.size, slot.offset) == 0 &&
		memcmp(found, expected, entry.size) == 0 && slot.checksum == checksum;
	close(fd);
	free(found);
	free(expected);
	check(right, "%s", path);
	return true;
}
