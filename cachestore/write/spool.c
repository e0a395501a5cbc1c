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

#define UNFINISHED ".part"

static char *path_of(char path[CS_PATH_MAX], const struct cs_spool *spool, uint64_t shard,
		     const char *suffix)
{
	return cs_path(path, "%s/%016" PRIx64 "%s", spool->dir, shard, suffix);
}

void cs_spool_init(struct cs_spool *spool, const struct cs_dataset *dataset)
{
	cs_path(spool->dir, "%s/" CS_DIR_SPOOL "/%s", dataset->cache->dir, dataset->name);
}

int cs_spool_begin(const struct cs_spool *spool, uint64_t shard)
{
	char path[CS_PATH_MAX];
	int rc;

	*strrchr(cs_path(path, "%s", spool->dir), '/') = '\0';
	rc = cs_mkdir(path);
	if (rc == 0)
		rc = cs_mkdir(spool->dir);
	if (rc < 0)
		return rc;
	return cs_open(path_of(path, spool, shard, UNFINISHED), O_WRONLY | O_CREAT | O_TRUNC);
}

int cs_spool_end(const struct cs_spool *spool, uint64_t shard, int fd, bool whole)
{
	char draft[CS_PATH_MAX], path[CS_PATH_MAX];
	int rc = cs_sync_close(fd, whole ? 0 : -ECANCELED);

	path_of(draft, spool, shard, UNFINISHED);
	if (rc == 0)
		rc = cs_rename(draft, path_of(path, spool, shard, ""), 0);
	if (rc < 0)
		unlink(draft);
	return whole ? rc : 0;
}

int cs_spool_open(const struct cs_spool *spool, const struct cs_shard *shard)
{
	char path[CS_PATH_MAX];
	int fd = cs_open(path_of(path, spool, shard->id, ""), O_RDONLY);
	struct stat st;

	if (fd < 0 || (fstat(fd, &st) == 0 && (uint64_t)st.st_size == shard->file.size))
		return fd;
	close(fd);
	return -ENOENT;
}

int cs_spool_rename(const struct cs_spool *spool, uint64_t shard, uint64_t new_id)
{
	char from[CS_PATH_MAX], to[CS_PATH_MAX];

	return cs_rename(path_of(from, spool, shard, ""), path_of(to, spool, new_id, ""), 0);
}

int cs_spool_remove(const struct cs_spool *spool, uint64_t shard)
{
	char path[CS_PATH_MAX];

	return cs_remove(path_of(path, spool, shard, ""));
}

struct pruning {
	const struct cs_spool *spool;
	bool (*wanted)(uint64_t shard, void *arg);
	void *arg;
};

static int prune_name(const char *name, void *arg)
{
	const struct pruning *pruning = arg;
	char path[CS_PATH_MAX];

	if (!strstr(name, UNFINISHED) && pruning->wanted(strtoull(name, NULL, 16), pruning->arg))
		return 0;
	return cs_remove(cs_path(path, "%s/%s", pruning->spool->dir, name));
}

int cs_spool_prune(const struct cs_spool *spool, bool (*wanted)(uint64_t shard, void *arg),
		   void *arg)
{
	struct pruning pruning = { spool, wanted, arg };
	int rc = wanted ? cs_each_name(spool->dir, prune_name, &pruning) : cs_remove(spool->dir);

	return rc == -ENOENT ? 0 : rc;
}
