#include "cachestore/host/read/shard.h"

#include <errno.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/key.h"

uint64_t cs_shard_id(const char *path, const struct cs_entry *file, uint64_t rules)
{
	return cs_entry_version(file, cs_hash(path, strlen(path), rules)) ?: 1;
}

int cs_shard_find(const struct cs_index *index, uint64_t id, struct cs_shard *out,
		  char path[PATH_MAX])
{
	char buffer[CS_KEY_MAX];
	const struct cs_bytes key = cs_key_shard(buffer, id);
	struct cs_entry file;
	int rc = cs_index_find(index, 0, key.data + CS_KEY_HEAD, key.length - CS_KEY_HEAD, &file);

	if (rc < 0 || !file.target)
		return rc < 0 ? rc : -EBADMSG;
	*(char *)mempcpy(path, file.target, file.target_length) = '\0';
	*out = (struct cs_shard){ id, path, file, file.id, file.shard };
	out->file.shard = 0;
	out->file.target = NULL;
	out->file.target_length = 0;
	return 0;
}
