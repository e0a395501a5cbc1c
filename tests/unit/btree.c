#include "cachestore/host/read/btree.h"

#include <fcntl.h>
#include <lmdb.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"
#include "tests/unit/support.h"

#define KEY_MAX 500
#define VALUE_MAX 10000
#define FENCE ((size_t)64 << 20)

struct shape {
	unsigned items, key_max, value_max;
};

/* One file, as liblmdb sees it and as a private copy between two stretches of unmapped memory. */
static MDB_env *env;
static MDB_txn *txn;
static MDB_cursor *reference;
static char *map;
static size_t map_length;
static struct cs_btree tree;

TestSuite(btree, .init = scratch_create, .fini = scratch_remove);

/* With few letters, many keys are prefixes of others. */
static struct cs_bytes random_key(char key[KEY_MAX], unsigned longest)
{
	size_t length = 1 + random_below(longest);

	for (size_t i = 0; i < length; i++)
		key[i] = "\0a\x80\xff"[random_below(4)];
	return (struct cs_bytes){ key, length };
}

static void put_items(MDB_dbi dbi, struct shape shape)
{
	static char values[2 * VALUE_MAX];
	char buffer[KEY_MAX];

	random_fill(values, sizeof(values));
	for (unsigned i = 1; i <= shape.items; i++) {
		MDB_val key = { random_key(buffer, shape.key_max).length, buffer };
		MDB_val value = { random_below(shape.value_max), values + random_below(VALUE_MAX) };

		check(mdb_put(txn, dbi, &key, &value, 0) == 0);
		if (i % 1000 == 0 || i == shape.items) {
			check(mdb_txn_commit(txn) == 0);
			check(mdb_txn_begin(env, NULL, 0, &txn) == 0);
		}
	}
}

static void copy_file(const char *path)
{
	int fd = cs_open(path, O_RDONLY);

	map_length = lseek(fd, 0, SEEK_END);
	map = mmap(NULL, map_length + 2 * FENCE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	cr_assert_neq(map, MAP_FAILED);
	map += FENCE;
	cr_assert_eq(mprotect(map, map_length, PROT_READ | PROT_WRITE), 0);
	cr_assert_eq(cs_read_at(fd, map, map_length, 0), 0);
	close(fd);
}

static void tree_open(struct shape shape)
{
	const char *path = scratch_path("tree");
	MDB_dbi dbi;

	cr_assert_eq(mdb_env_create(&env), 0);
	cr_assert_eq(mdb_env_set_mapsize(env, 1 << 30), 0);
	cr_assert_eq(mdb_env_open(env, path, MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOSYNC, 0600), 0);
	cr_assert_eq(mdb_txn_begin(env, NULL, 0, &txn), 0);
	cr_assert_eq(mdb_dbi_open(txn, NULL, 0, &dbi), 0);
	put_items(dbi, shape);
	cr_assert_eq(mdb_cursor_open(txn, dbi, &reference), 0);
	copy_file(path);
	cr_assert_eq(cs_btree_init(&tree, map, map_length), 0);
}

static void tree_close(void)
{
	munmap(map - FENCE, map_length + 2 * FENCE);
	mdb_txn_abort(txn);
	mdb_env_close(env);
	unlink(scratch_path("tree"));
}

static bool same_bytes(struct cs_bytes ours, MDB_val theirs)
{
	return ours.length == theirs.mv_size && memcmp(ours.data, theirs.mv_data, ours.length) == 0;
}

/* Makes the same move with liblmdb as the one that returned `rc`. */
static void check_move(const struct cs_btree_cursor *cursor, int rc, MDB_cursor_op move,
		       MDB_val key)
{
	MDB_val value;
	bool found = mdb_cursor_get(reference, &key, &value, move) == 0;

	check(rc == found, "got %d", rc);
	check(!found || (same_bytes(cursor->key, key) && same_bytes(cursor->value, value)));
}

/* Goes to a position, so that the cursor can move on from there. */
static int resume(struct cs_btree_cursor *cursor, uint64_t position)
{
	const int rc = cs_btree_peek(cursor, &tree, position);

	return rc < 0 ? rc : cs_btree_seek(cursor, &tree, cursor->key);
}

static void check_scan(void)
{
	struct cs_btree_cursor cursor, resumed;
	int rc = cs_btree_seek(&cursor, &tree, (struct cs_bytes){ "", 0 });

	check_move(&cursor, rc, MDB_FIRST, (MDB_val){ 0 });
	while (rc > 0) {
		uint64_t position = cs_btree_tell(&cursor);

		check(position >= 1 << 16 && position < UINT64_C(1) << 62);
		check(resume(&resumed, position) == 1);
		check(resumed.key.data == cursor.key.data);
		rc = cs_btree_next(&resumed);
		check_move(&resumed, rc, MDB_NEXT, (MDB_val){ 0 });
		check(cs_btree_next(&cursor) == rc);
	}
}

static void check_seeks(unsigned key_max)
{
	struct cs_btree_cursor cursor;
	char buffer[KEY_MAX];

	for (int i = 0; i < 5000; i++) {
		struct cs_bytes key = random_key(buffer, key_max);

		check_move(&cursor, cs_btree_seek(&cursor, &tree, key), MDB_SET_RANGE,
			   (MDB_val){ key.length, buffer });
	}
}

static void check_shape(struct shape shape, unsigned least_depth)
{
	tree_open(shape);
	if (getpagesize() == 4096)
		cr_assert_geq(tree.depth, least_depth);
	check_scan();
	check_seeks(shape.key_max);
	tree_close();
}

Test(btree, a_tree_of_one_page_reads_as_liblmdb_reads_it)
{
	check_shape((struct shape){ 1, 3, 10 }, 1);
	check_shape((struct shape){ 40, 3, 10 }, 1);
}

Test(btree, trees_of_random_sizes_read_as_liblmdb_reads_them)
{
	for (int i = 0; i < 20; i++)
		check_shape((struct shape){ 1 + random_below(5000), 1 + random_below(40), 100 }, 1);
}

Test(btree, a_deep_tree_reads_as_liblmdb_reads_it)
{
	check_shape((struct shape){ 20000, KEY_MAX, 50 }, 4);
}

Test(btree, values_that_overflow_their_page_read_as_liblmdb_reads_them)
{
	check_shape((struct shape){ 2000, 20, VALUE_MAX }, 2);
}

static bool is_in_file(struct cs_bytes bytes)
{
	return bytes.data >= map && bytes.data + bytes.length <= map + map_length;
}

/* Returns the result of the last move. */
static int wander(struct cs_btree_cursor *cursor, int rc)
{
	for (int steps = 1000; rc > 0 && steps > 0; steps--) {
		check(is_in_file(cursor->key) && is_in_file(cursor->value));
		rc = cs_btree_next(cursor);
	}
	return rc;
}

Test(btree, damaged_pages_never_lead_outside_the_file)
{
	struct cs_btree_cursor cursor;
	unsigned noticed = 0;
	char key[KEY_MAX];

	tree_open((struct shape){ 200, 300, 2500 });
	for (int round = 0; round < 20000; round++) {
		/* Half of the time, a page's header and offsets. */
		char *spot = map + random_below(tree.pages) * tree.page_size +
			     random_below(round % 2 ? 140 : tree.page_size - 64);
		size_t length = 1 + random_below(round % 3 ? 2 : 64);
		struct cs_btree damaged;
		char saved[64];

		memcpy(saved, spot, length);
		random_fill(spot, length);
		if (cs_btree_init(&damaged, map, map_length) == 0)
			noticed += wander(&cursor, cs_btree_seek(&cursor, &damaged,
								 random_key(key, 3))) == -EBADMSG;
		memcpy(spot, saved, length);
	}
	cr_assert_gt(noticed, 100);
	tree_close();
}

Test(btree, a_file_that_is_cut_short_is_damaged_rather_than_smaller)
{
	struct cs_btree_cursor cursor;
	struct cs_btree cut;

	tree_open((struct shape){ 500, 300, 100 });
	cr_assert_eq(cs_btree_init(&cut, map, 100), -EBADMSG);
	cr_assert_eq(cs_btree_init(&cut, map, map_length / 2), 0);
	cr_assert_eq(wander(&cursor, cs_btree_seek(&cursor, &cut, (struct cs_bytes){ "", 0 })),
		     -EBADMSG);
	tree_close();
}

Test(btree, any_position_gives_an_item_or_an_error)
{
	struct cs_btree_cursor cursor;

	tree_open((struct shape){ 500, 100, 3000 });
	for (int i = 0; i < 5000; i++) {
		uint64_t position = random_below(tree.pages + 9) << 16 | random_below(40);

		wander(&cursor, resume(&cursor, position));
	}
	cr_assert_eq(resume(&cursor, UINT64_MAX), -EINVAL);
	tree_close();
}
