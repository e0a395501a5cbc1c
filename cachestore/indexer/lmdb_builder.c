/*
 * Writes an LMDB file with liblmdb. This is the only code that calls that library. Readers use
 * cachestore/host/read/btree.c.
 */
#include "cachestore/indexer/lmdb_builder.h"

#include <assert.h>
#include <errno.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "cachestore/util/fs.h"

/* btree.c reads the pages of LMDB's data format 1. The previews of LMDB 1.0 began at 0.9.90. */
static_assert(MDB_VERSION_FULL < MDB_VERINT(0, 9, 90),
	      "Larder needs LMDB 0.9, and cannot read the pages that this one writes "
	      "(see docs/install.md): " MDB_VERSION_STRING);

/* A transaction keeps its pages in memory, and each put may take a page. */
#define PUTS_PER_COMMIT 4096
/* Even if LMDB leaves its pages as empty as it can, they take under this many times their data. */
#define PAGE_OVERHEAD_FACTOR 4
/* This allows for the pages that even an empty tree has. */
#define SLACK_BYTES (256 << 10)
#define MAP_SIZE_STEP (UINT64_C(64) << 20)
/* A disk with less free space than this is taken to be full. */
#define FULL_DISK_BYTES (1 << 20)

static bool is_disk_full(const char *path)
{
	struct statvfs fs;

	return statvfs(path, &fs) == 0 && fs.f_bavail * fs.f_frsize < FULL_DISK_BYTES;
}

/* Converts a result from LMDB, which is 0, a positive errno, or a negative code of its own. */
static int from_lmdb(const struct cs_lmdb_builder *builder, int rc)
{
	if (rc == MDB_NOTFOUND)
		return -ENOENT;
	/* LMDB reports a short write as EIO, even when a full disk has caused it. */
	if (rc == EIO && is_disk_full(builder->path))
		return -ENOSPC;
	return rc < 0 ? -EIO : -rc;
}

static MDB_val to_lmdb(struct cs_bytes bytes)
{
	return (MDB_val){ .mv_size = bytes.length, .mv_data = (void *)bytes.data };
}

int cs_lmdb_builder_open(struct cs_lmdb_builder *builder, const char *path, uint64_t bytes)
{
	const uint64_t page_bytes = PAGE_OVERHEAD_FACTOR * bytes;
	/* The map takes only address space, so it can be generous. */
	const uint64_t map_size = roundup(page_bytes, MAP_SIZE_STEP) + MAP_SIZE_STEP;
	int rc;

	*builder = (struct cs_lmdb_builder){ 0 };
	cs_path(builder->path, "%s", path);
	rc = cs_remove(builder->path);
	if (rc < 0)
		return rc;
	rc = mdb_env_create(&builder->env);
	if (rc == 0)
		rc = mdb_env_set_mapsize(builder->env, map_size);
	if (rc == 0)
		rc = mdb_env_open(builder->env, path, MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOSYNC, 0600);
	/*
	 * The file starts as a large hole, so that LMDB never writes past its end; cs_append_at()
	 * says why. A limit on file sizes may refuse the hole and still allow the real pages.
	 */
	if (rc == 0 && truncate(path, (off_t)(page_bytes + SLACK_BYTES)) != 0 && errno != EFBIG)
		rc = errno;
	if (rc == 0)
		rc = mdb_txn_begin(builder->env, NULL, 0, &builder->txn);
	if (rc == 0)
		rc = mdb_dbi_open(builder->txn, NULL, 0, &builder->dbi);
	return from_lmdb(builder, rc);
}

void cs_lmdb_builder_close(struct cs_lmdb_builder *builder)
{
	if (!builder->env)
		return;
	if (builder->txn)
		mdb_txn_abort(builder->txn);
	mdb_env_close(builder->env);
	unlink(builder->path);
	builder->env = NULL;
}

size_t cs_lmdb_builder_page_size(const struct cs_lmdb_builder *builder)
{
	MDB_stat tree;

	mdb_env_stat(builder->env, &tree);
	return tree.ms_psize;
}

/* Commits the transaction, and begins the next. */
static int commit(struct cs_lmdb_builder *builder)
{
	int rc = mdb_txn_commit(builder->txn);

	builder->txn = NULL;
	builder->uncommitted = 0;
	if (rc == 0)
		rc = mdb_txn_begin(builder->env, NULL, 0, &builder->txn);
	return from_lmdb(builder, rc);
}

int cs_lmdb_builder_finish(struct cs_lmdb_builder *builder)
{
	const int rc = commit(builder);
	MDB_envinfo info;
	uint64_t size;

	if (rc < 0)
		return rc;
	mdb_env_info(builder->env, &info);
	size = (info.me_last_pgno + 1) * cs_lmdb_builder_page_size(builder);
	return truncate(builder->path, (off_t)size) == 0 ? 0 : -errno;
}

int cs_lmdb_builder_put(struct cs_lmdb_builder *builder, struct cs_bytes key, struct cs_bytes value,
			bool append)
{
	const unsigned flags = append ? MDB_APPEND : 0;
	MDB_val lmdb_key = to_lmdb(key);
	MDB_val lmdb_value = to_lmdb(value);
	const int rc = mdb_put(builder->txn, builder->dbi, &lmdb_key, &lmdb_value, flags);

	if (rc != 0)
		return from_lmdb(builder, rc);
	builder->uncommitted++;
	if (builder->uncommitted == PUTS_PER_COMMIT)
		return commit(builder);
	return 0;
}

int cs_lmdb_builder_get(struct cs_lmdb_builder *builder, struct cs_bytes key,
			struct cs_bytes *value)
{
	MDB_val lmdb_key = to_lmdb(key);
	MDB_val found;
	const int rc = mdb_get(builder->txn, builder->dbi, &lmdb_key, &found);

	if (rc == 0)
		*value = (struct cs_bytes){ .data = found.mv_data, .length = found.mv_size };
	return from_lmdb(builder, rc);
}
