#include "cachestore/indexer/unchanged.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/key.h"
#include "cachestore/runtime/dirty_expiry.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/cache_admin.h"
#include "tests/unit/support.h"

#define LITTLE_MEMORY (32 << 10)
#define SAMPLES 3000

#define HISTORIES 4
#define ROUNDS 8
#define ITEMS 1200
#define SHARDS 3
#define MEMBERS 60 /* of each shard; they are the first of the items */
#define ITEM_PATH_MAX 32

TestSuite(unchanged, .init = sample_create, .fini = sample_remove);

/* One name of a made-up source. Several may have the same path. */
struct item {
	char path[ITEM_PATH_MAX];
	struct cs_entry entry;
};

static struct item items[ITEMS];

static bool one_in(uint64_t count)
{
	return random_below(count) == 0;
}

/* The choice is so narrow that paths clash, and so shaped that there are names of both kinds. */
static void choose_path(char path[ITEM_PATH_MAX])
{
	const unsigned number = random_below(400);

	if (one_in(3))
		sprintf(path, "flat/%u.%s", number, one_in(20) ? "txt" : "jpg");
	else if (one_in(8))
		sprintf(path, "wide/%u", number);
	else if (one_in(8))
		sprintf(path, "few/%u/%u", number % 5, number % 7);
	else
		sprintf(path, "wide/%u/%s", number, one_in(2) ? "a.png" : "b.png");
}

static struct cs_entry random_entry(void)
{
	const uint64_t size = random_below(1000);

	switch (random_below(12)) {
	case 0:
		return (struct cs_entry){ .mode = S_IFDIR | 0755, .mtime.tv_sec = (time_t)size };
	case 1:
		return (struct cs_entry){ .mode = S_IFLNK, .target = "to", .target_length = 2 };
	case 2:
		return (struct cs_entry){ .mode = S_IFREG,
					  .tag = "etag",
					  .tag_length = 1 + size % 4 };
	case 3:
	case 4:
		return (struct cs_entry){
			.mode = S_IFREG, .size = 1, .ino = size % 40, .nlink = 2
		};
	default:
		return (struct cs_entry){ .mode = S_IFREG, .size = size, .ino = size, .nlink = 1 };
	}
}

static void replace_item(struct item *item)
{
	choose_path(item->path);
	item->entry = random_entry();
}

static void replace_shard(size_t number)
{
	const uint64_t id = 1 + random_below(UINT32_MAX);

	for (size_t i = 0; i < MEMBERS; i++) {
		struct item *item = &items[number * MEMBERS + i];

		sprintf(item->path, "flat/%u.jpg", (unsigned)random_below(100));
		/* A later member need not have a higher locator. */
		item->entry = (struct cs_entry){
			.id = i + 1, .mode = S_IFREG, .shard = id, .locator = i * 37 % MEMBERS
		};
	}
}

static void change_item(struct item *item)
{
	switch (random_below(6)) {
	case 0:
		item->entry.size++;
		break;
	case 1:
		item->entry.flags ^= CS_ENTRY_HAS_GRANTS | CS_ENTRY_GROUP_READS;
		break;
	case 2:
		item->entry.flags ^= CS_ENTRY_LOOSE_INODE;
		break;
	case 3:
		item->entry.flags ^= CS_ENTRY_BULK;
		break;
	case 4:
		*item = items[SHARDS * MEMBERS + random_below(ITEMS - SHARDS * MEMBERS)];
		break;
	default:
		replace_item(item);
	}
}

static void make_source(void)
{
	for (size_t i = 0; i < ITEMS; i++)
		replace_item(&items[i]);
	for (size_t i = 0; i < SHARDS; i++)
		replace_shard(i);
}

static void change_source(struct cs_dirty_set *dirty)
{
	for (size_t i = SHARDS * MEMBERS; i < ITEMS; i++) {
		if (one_in(8))
			change_item(&items[i]);
		if (one_in(100))
			cs_dirty_set_mark(dirty, cs_dirty_set_inode_key(items[i].entry.ino));
	}
	if (one_in(2))
		replace_shard(random_below(SHARDS));
}

/* A cache, and what its latest fill was told. The sums do not depend on the order of the calls. */
struct twin {
	struct cs_cache cache;
	struct cs_update update;
	struct cs_changes changes;
	struct cs_differences differences;
	uint64_t difference_sum;
	struct cs_clashes clashes;
	uint64_t losers[ITEMS]; /* a hash of each, once */
	size_t loser_count;
	uint64_t loser_sum;
};

static void record_difference(struct cs_differences *differences, const char *path,
			      enum cs_change change)
{
	struct twin *twin = (void *)((char *)differences - offsetof(struct twin, differences));

	twin->difference_sum += cs_hash(path, strlen(path), change);
}

/* How often an entry that was added twice is reported depends on the order of a sort. */
static void record_loser(struct cs_clashes *clashes, const char *path, const struct cs_entry *loser,
			 const struct cs_entry *winner)
{
	struct twin *twin = (void *)((char *)clashes - offsetof(struct twin, clashes));
	struct cs_entry entry = *loser;
	char record[CS_RECORD_MAX];
	uint64_t hash;

	(void)winner;
	entry.id = 0;
	hash = cs_hash(record, cs_entry_encode(&entry, record), cs_hash(path, strlen(path), 0));
	for (size_t i = 0; i < twin->loser_count; i++)
		if (twin->losers[i] == hash)
			return;
	twin->losers[twin->loser_count++] = hash;
	twin->loser_sum += hash;
}

static void open_twin(struct twin *twin, const char *name)
{
	const char *dir = scratch_path(name);

	*twin = (struct twin){ .differences.found = record_difference,
			       .clashes.lost = record_loser };
	cr_assert_eq(cs_remove(dir), 0);
	cr_assert_eq(cs_cache_prepare(dir), 0);
	cr_assert_eq(cs_cache_add_drive(&twin->cache, dir), 0);
	cr_assert_eq(cs_update_open(&twin->update, &twin->cache, SAMPLE_PREFIX), 0);
}

static void list_source(struct cs_listing *listing)
{
	const struct cs_entry implied = { .mode = S_IFDIR, .flags = CS_ENTRY_IMPLIED };
	const size_t first = random_below(ITEMS);

	for (size_t i = 0; i < ITEMS; i++) {
		const struct item *item = &items[(first + i) % ITEMS];

		check(cs_listing_add_parents(listing, item->path, &implied) == 0);
		check(cs_listing_add(listing, item->path, &item->entry) == 0);
	}
	for (size_t i = 0; i < SHARDS; i++) {
		const struct cs_shard shard = {
			.id = items[i * MEMBERS].entry.shard,
			.path = "shard.tar",
			.file.mode = S_IFREG,
			.members = MEMBERS,
		};

		check(cs_listing_add_shard(listing, &shard) == 0);
	}
}

/* `dirty` is NULL unless the dataset is in place. */
static void fill_twin(struct twin *twin, bool is_based, const struct cs_dirty_set *dirty,
		      uint32_t ticket)
{
	const struct cs_index *old = cs_update_index(&twin->update);
	struct cs_definition definition = { 0 };
	struct cs_listing *listing;

	twin->loser_count = 0;
	cs_definition_add(&definition, CS_KEY_PREFIX, SAMPLE_PREFIX);
	cs_definition_add(&definition, CS_KEY_SOURCE, "/source");
	cr_assert_eq(cs_listing_open(&listing, &twin->update.dataset, LITTLE_MEMORY), 0);
	if (is_based)
		cs_listing_base_on(listing, old);
	list_source(listing);
	if (dirty)
		cr_assert_eq(cs_listing_annotate(listing, NULL, dirty, ticket), 0);
	cr_assert_eq(cs_listing_report_changes(listing, old, &twin->differences), 0);
	cr_assert_eq(cs_listing_compare(listing, old, &twin->clashes, &twin->changes), 0);
	cr_assert_eq(cs_update_publish(&twin->update, listing, &definition), 0);
	cs_listing_close(listing);
}

/* Returns all the flags that the indexes have. */
static uint32_t assert_same_rows(const struct cs_index *a, const struct cs_index *b)
{
	const struct cs_bytes lowest_key = { .data = "", .length = 0 };
	struct cs_index_rows left, right;
	int left_rc = cs_index_rows_seek(&left, a, lowest_key);
	int right_rc = cs_index_rows_seek(&right, b, lowest_key);
	uint32_t flags = 0;

	while (left_rc > 0 && right_rc > 0) {
		struct cs_entry entry;

		check(cs_bytes_compare(left.key, right.key) == 0);
		check(cs_bytes_compare(left.value, right.value) == 0);
		if (left.key.length > CS_KEY_HEAD) {
			check(cs_entry_decode(&entry, left.value.data, left.value.length) == 0);
			flags |= entry.flags;
		}
		left_rc = cs_index_rows_next(&left);
		right_rc = cs_index_rows_next(&right);
	}
	cr_assert(left_rc == 0 && right_rc == 0);
	return flags;
}

static void assert_same_reports(const struct twin *a, const struct twin *b)
{
	cr_assert_eq(a->changes.added, b->changes.added);
	cr_assert_eq(a->changes.changed, b->changes.changed);
	cr_assert_eq(a->changes.removed, b->changes.removed);
	cr_assert_eq(a->changes.names, b->changes.names);
	cr_assert_eq(a->changes.any, b->changes.any);
	cr_assert_eq(a->difference_sum, b->difference_sum);
	cr_assert_gt(a->loser_count, 0);
	cr_assert_eq(a->loser_sum, b->loser_sum);
}

/* Fills two caches from one changing source. Returns all the flags that their indexes had. */
static uint32_t compare_history(bool is_in_place)
{
	static struct twin plain, based;
	struct cs_dirty_set dirty;
	uint32_t flags = 0;

	open_twin(&plain, "plain");
	open_twin(&based, "based");
	cr_assert_eq(cs_dirty_set_open(&dirty, plain.cache.dir, SAMPLE_PREFIX, true), 0);
	make_source();
	for (int round = 0; round < ROUNDS; round++) {
		/* A new dirty set has overflowed, so a first round with no ticket is unsettled. */
		const uint32_t ticket = round % 5 == 0 ? 0 : cs_dirty_set_begin_listing(&dirty);

		fill_twin(&plain, false, is_in_place ? &dirty : NULL, ticket);
		fill_twin(&based, true, is_in_place ? &dirty : NULL, ticket);
		cs_dirty_set_expire(&dirty, ticket);
		assert_same_reports(&plain, &based);
		flags |= assert_same_rows(&plain.update.index, &based.update.index);
		if (!one_in(4))
			change_source(&dirty);
	}
	cs_dirty_set_close(&dirty);
	cs_update_close(&plain.update);
	cs_update_close(&based.update);
	return flags;
}

Test(unchanged, random_refills_end_the_same_as_if_every_name_were_sorted)
{
	const uint32_t wanted = CS_ENTRY_ALIAS | CS_ENTRY_IMPLIED | CS_ENTRY_BULK |
				CS_ENTRY_UNSETTLED | CS_ENTRY_HAS_GRANTS;
	uint32_t flags = 0;

	for (int history = 0; history < HISTORIES; history++)
		flags |= compare_history(history % 2 == 0);
	cr_assert_eq(flags & wanted, wanted);
}

/* Replaces the sample's listing with one that has little memory, and is based on `old`. */
static void start_refill(const struct cs_index *old)
{
	cs_listing_close(sample.listing);
	cr_assert_eq(cs_listing_open(&sample.listing, &sample.update.dataset, LITTLE_MEMORY), 0);
	cs_listing_base_on(sample.listing, old);
	sample_add_dir("");
}

/* Each sample has a directory, with a file and a member in it. The first few get another size. */
static int add_samples(int changed)
{
	const struct cs_entry dir = { .mode = S_IFDIR };
	int rc = 0;

	for (int i = 0; rc == 0 && i < SAMPLES; i++) {
		const struct cs_entry file = { .mode = S_IFREG, .size = i < changed ? 2 : 1 };
		const struct cs_entry member = { .id = i + 1, .mode = S_IFREG, .shard = 7 };
		char path[ITEM_PATH_MAX];

		sprintf(path, "%d", i);
		rc = cs_listing_add(sample.listing, path, &dir);
		sprintf(path, "%d/file", i);
		if (rc == 0)
			rc = cs_listing_add(sample.listing, path, &file);
		sprintf(path, "%d/member", i);
		if (rc == 0)
			rc = cs_listing_add(sample.listing, path, &member);
	}
	return rc;
}

/* Lists and compares the samples while no file can be written. */
static int refill_without_writes(int changed, struct cs_changes *changes)
{
	int rc;

	limit_file_size(0);
	rc = add_samples(changed);
	if (rc == 0)
		rc = cs_listing_compare(sample.listing, &sample.update.index, NULL, changes);
	limit_file_size(RLIM_INFINITY);
	return rc;
}

Test(unchanged, a_listing_with_few_changes_writes_nothing_however_little_memory_it_has)
{
	struct cs_changes changes = { 0 };
	struct cs_dirty_set dirty;

	/* In place, the index has flags that no listing has. */
	cr_assert_eq(cs_dirty_set_open(&dirty, scratch, SAMPLE_PREFIX, true), 0);
	cr_assert_eq(add_samples(0), 0);
	cr_assert_eq(cs_listing_annotate(sample.listing, NULL, &dirty, 0), 0);
	sample_publish();
	cs_dirty_set_close(&dirty);
	cr_assert_eq(sample_find("0/file").flags, CS_ENTRY_BULK | CS_ENTRY_UNSETTLED);

	start_refill(&sample.update.index);
	cr_assert_eq(refill_without_writes(100, &changes), 0);
	cr_assert_eq(changes.changed, 100);
	cr_assert_eq(changes.names, 3 * SAMPLES);

	start_refill(NULL);
	cr_assert_eq(refill_without_writes(100, &changes), -EFBIG);
}

Test(unchanged, of_two_former_hard_links_with_one_id_one_can_be_removed)
{
	struct cs_entry linked = { .mode = S_IFREG, .size = 10, .ino = 5, .nlink = 2 };

	sample_add("a", linked);
	sample_add("b", linked);
	sample_publish();
	linked.nlink = 1;
	sample_add("a", linked);
	sample_add("b", linked);
	sample_publish();
	cr_assert_eq(sample_find("a").id, sample_find("b").id);
	cr_assert_eq(sample_find("b").flags, 0);

	start_refill(&sample.update.index);
	sample_add("a", linked);
	cr_assert_eq(sample_publish().removed, 1);
}

Test(unchanged, a_name_that_is_not_read_back_as_it_was_listed_is_never_published)
{
	struct cs_index base;

	sample_add_file("a", 1);
	sample_publish();
	cr_assert_eq(cs_index_open(&base, &sample.update.dataset), 0);
	sample_add("a", (struct cs_entry){ .mode = S_IFREG | 0666, .size = 1 });
	sample_publish();

	start_refill(&base);
	sample_add_file("a", 1);
	/* The two indexes differ in the file's mode, as one would after a fault of the disk. */
	cs_index_close(&base);
	cr_assert_eq(cs_index_open(&base, &sample.update.dataset), 0);
	cr_assert_eq(cs_listing_publish(sample.listing, &sample.update.index), -EBADMSG);
	cs_index_close(&base);
}

/* Reads the pages of a new file through a mapping, and returns how many major faults that took. */
static long cause_major_faults(size_t pages)
{
	const size_t page_size = getpagesize();
	const int fd = open(scratch_path("cold"), O_RDWR | O_CREAT, 0600);
	struct rusage before, after;
	volatile char *map;

	cr_assert_eq(ftruncate(fd, (off_t)(pages * page_size)), 0);
	map = mmap(NULL, pages * page_size, PROT_READ, MAP_SHARED, fd, 0);
	cr_assert_eq(madvise((void *)map, pages * page_size, MADV_RANDOM), 0);
	getrusage(RUSAGE_SELF, &before);
	for (size_t i = 0; i < pages; i++)
		(void)map[i * page_size];
	getrusage(RUSAGE_SELF, &after);
	munmap((void *)map, pages * page_size);
	close(fd);
	return after.ru_majflt - before.ru_majflt;
}

Test(unchanged, a_listing_that_keeps_waiting_for_the_disk_stops_its_look_ups_and_spills)
{
	const long faults = 1000;
	struct cs_changes changes;

	cr_assert_eq(add_samples(0), 0);
	sample_publish();
	start_refill(&sample.update.index);
	if (cause_major_faults(faults) < faults)
		cr_skip_test("the scratch directory is not on a disk");
	cr_assert_eq(refill_without_writes(0, &changes), -EFBIG);
}
