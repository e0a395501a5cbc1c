/*
 * Keeps copies of shards in `spool/NAME`, each named after its shard's id. A copy is written under
 * a name with a suffix, and is renamed only after a sync. So a copy without the suffix is complete,
 * even after a crash, and the next fill can use it.
 */
#include "cachestore/write/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/util/fs.h"

#define DRAFT_SUFFIX ".part"

static char *copy_path(char path[CS_PATH_MAX], const struct cs_spool *spool, uint64_t shard,
		       const char *suffix)
{
	return cs_path(path, "%s/%016" PRIx64 "%s", spool->dir, shard, suffix);
}

void cs_spool_init(struct cs_spool *spool, const struct cs_dataset *dataset)
{
	cs_path(spool->dir, "%s/" CS_DIR_SPOOL "/%s", dataset->cache->dir, dataset->name);
}

static int create_dirs(const struct cs_spool *spool)
{
	char parent[CS_PATH_MAX];
	const int parent_length = (int)(strrchr(spool->dir, '/') - spool->dir);
	const int rc = cs_mkdir(cs_path(parent, "%.*s", parent_length, spool->dir));

	if (rc < 0)
		return rc;
	return cs_mkdir(spool->dir);
}

int cs_spool_begin(const struct cs_spool *spool, uint64_t shard)
{
	const int rc = create_dirs(spool);
	char draft[CS_PATH_MAX];

	if (rc < 0)
		return rc;
	return cs_open(copy_path(draft, spool, shard, DRAFT_SUFFIX), O_WRONLY | O_CREAT | O_TRUNC);
}

int cs_spool_end(const struct cs_spool *spool, uint64_t shard, int fd, bool is_complete)
{
	char draft[CS_PATH_MAX], path[CS_PATH_MAX];
	int rc;

	copy_path(draft, spool, shard, DRAFT_SUFFIX);
	if (!is_complete) {
		close(fd);
		unlink(draft);
		return 0;
	}
	rc = cs_sync_close(fd, 0);
	if (rc == 0)
		rc = cs_rename(draft, copy_path(path, spool, shard, ""), 0);
	if (rc < 0)
		unlink(draft);
	return rc;
}

int cs_spool_open(const struct cs_spool *spool, const struct cs_shard *shard)
{
	char path[CS_PATH_MAX];
	const int fd = cs_open(copy_path(path, spool, shard->id, ""), O_RDONLY);
	struct stat st;

	if (fd < 0)
		return fd;
	if (fstat(fd, &st) != 0 || (uint64_t)st.st_size != shard->file.size) {
		close(fd);
		return -ENOENT;
	}
	return fd;
}

int cs_spool_rename(const struct cs_spool *spool, uint64_t shard, uint64_t new_id)
{
	char from[CS_PATH_MAX], to[CS_PATH_MAX];

	return cs_rename(copy_path(from, spool, shard, ""), copy_path(to, spool, new_id, ""), 0);
}

int cs_spool_remove(const struct cs_spool *spool, uint64_t shard)
{
	char path[CS_PATH_MAX];

	return cs_remove(copy_path(path, spool, shard, ""));
}

struct pruning {
	const struct cs_spool *spool;
	bool (*wanted)(uint64_t shard, void *arg);
	void *arg;
};

static int prune_copy(const char *name, void *arg)
{
	const struct pruning *pruning = arg;
	const uint64_t shard = strtoull(name, NULL, 16);
	char path[CS_PATH_MAX];

	if (!strstr(name, DRAFT_SUFFIX) && pruning->wanted(shard, pruning->arg))
		return 0;
	return cs_remove(cs_path(path, "%s/%s", pruning->spool->dir, name));
}

int cs_spool_prune(const struct cs_spool *spool, bool (*wanted)(uint64_t shard, void *arg),
		   void *arg)
{
	struct pruning pruning = { .spool = spool, .wanted = wanted, .arg = arg };
	int rc;

	if (wanted)
		rc = cs_each_name(spool->dir, prune_copy, &pruning);
	else
		rc = cs_remove(spool->dir);
	return rc == -ENOENT ? 0 : rc;
}
