/*
 * lmdb_user put DIR BYTES        adds a value of that size
 * lmdb_user count DIR COMMAND    counts the values by reading them, before and after the command
 *
 * count-unlocked does without the lock file, as a training job's loader usually does.
 */
#include <err.h>
#include <lmdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAP_SIZE (64 << 20)

static void must(int rc)
{
	if (rc != 0)
		errx(1, "%s", mdb_strerror(rc));
}

static MDB_txn *begin(MDB_env *env, unsigned flags, MDB_dbi *dbi)
{
	MDB_txn *txn;

	must(mdb_txn_begin(env, NULL, flags, &txn));
	must(mdb_dbi_open(txn, NULL, 0, dbi));
	return txn;
}

static void put(MDB_env *env, char *bytes)
{
	MDB_val key = { strlen(bytes), bytes }, value = { strtoul(bytes, NULL, 10) };
	MDB_dbi dbi;
	MDB_txn *txn = begin(env, 0, &dbi);

	must(mdb_put(txn, dbi, &key, &value, MDB_RESERVE));
	must(mdb_txn_commit(txn));
}

static void count(MDB_env *env)
{
	MDB_cursor *cursor;
	MDB_val key, value;
	int found = 0;
	MDB_dbi dbi;
	MDB_txn *txn = begin(env, MDB_RDONLY, &dbi);

	must(mdb_cursor_open(txn, dbi, &cursor));
	while (mdb_cursor_get(cursor, &key, &value, MDB_NEXT) == 0)
		found++;
	printf("%d\n", found);
	mdb_cursor_close(cursor);
	mdb_txn_abort(txn);
}

int main(int argc, char **argv)
{
	unsigned flags = MDB_RDONLY;
	MDB_env *env;

	if (argc != 4)
		errx(2, "usage: lmdb_user put|count|count-unlocked DIR BYTES|COMMAND");
	if (strcmp(argv[1], "count") != 0)
		flags = strcmp(argv[1], "put") == 0 ? 0 : MDB_RDONLY | MDB_NOLOCK;
	must(mdb_env_create(&env));
	must(mdb_env_set_mapsize(env, MAP_SIZE));
	must(mdb_env_open(env, argv[2], flags, 0644));
	if (flags == 0) {
		put(env, argv[3]);
		return 0;
	}
	count(env);
	if (system(argv[3]) != 0)
		errx(1, "the command failed");
	count(env);
	return 0;
}
