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

#define PUTS_PER_COMMIT 8192
#define SLACK_BYTES (256 << 10) /* for the pages that even an empty tree has */
#define MAP_GRAIN (UINT64_C(64) << 20)

static int from_lmdb(const struct cs_lmdb_builder *builder, int rc)
{
	struct statvfs fs;

	if (rc == MDB_NOTFOUND)
		return -ENOENT;
	/* LMDB reports a short write as EIO. */
	if (rc == EIO && statvfs(builder->path, &fs) == 0 && fs.f_bavail * fs.f_frsize < (1 << 20))
		return -ENOSPC;
	return rc < 0 ? -EIO : -rc;
}

static MDB_val to_lmdb(struct cs_bytes bytes)
{
	return (MDB_val){ bytes.length, (void *)bytes.data };
}

int cs_lmdb_builder_open(struct cs_lmdb_builder *builder, const char *path, uint64_t bytes)
{
	int rc;

	*builder = (struct cs_lmdb_builder){ 0 };
	rc = cs_remove(cs_path(builder->path, "%s", path));
	if (rc < 0)
		return rc;
	rc = mdb_env_create(&builder->env);
	/* The map is only address space. Four times covers the emptiest pages that LMDB leaves. */
	if (rc == 0)
		rc = mdb_env_set_mapsize(builder->env, roundup(4 * bytes, MAP_GRAIN) + MAP_GRAIN);
	if (rc == 0)
		rc = mdb_env_open(builder->env, path, MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOSYNC, 0600);
	/* A hole, so that LMDB does not write past the file's end; see cs_append_at(). */
	if (rc == 0 && truncate(path, (off_t)(4 * bytes + SLACK_BYTES)) != 0 && errno != EFBIG)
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
	MDB_stat tree;

	if (rc < 0)
		return rc;
	mdb_env_info(builder->env, &info);
	mdb_env_stat(builder->env, &tree);
	return truncate(builder->path, (off_t)((info.me_last_pgno + 1) * tree.ms_psize)) == 0
		       ? 0
		       : -errno;
}

int cs_lmdb_builder_put(struct cs_lmdb_builder *builder, struct cs_bytes key, struct cs_bytes value,
			bool append)
{
	MDB_val k = to_lmdb(key), v = to_lmdb(value);
	int rc = mdb_put(builder->txn, builder->dbi, &k, &v, append ? MDB_APPEND : 0);

	if (rc == 0 && ++builder->uncommitted == PUTS_PER_COMMIT)
		return commit(builder);
	return from_lmdb(builder, rc);
}

int cs_lmdb_builder_get(struct cs_lmdb_builder *builder, struct cs_bytes key,
			struct cs_bytes *value)
{
	MDB_val k = to_lmdb(key), v;
	int rc = mdb_get(builder->txn, builder->dbi, &k, &v);

	if (rc == 0)
		*value = (struct cs_bytes){ v.mv_data, v.mv_size };
	return from_lmdb(builder, rc);
}
