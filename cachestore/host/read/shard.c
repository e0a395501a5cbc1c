/* Gives a shard its id, and reads its record from the index. */
#include "cachestore/host/read/shard.h"

#include <errno.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/key.h"

uint64_t cs_shard_id(const char *path, const struct cs_entry *file, uint64_t rules)
{
	const uint64_t id = cs_entry_version(file, cs_hash(path, strlen(path), rules));

	/* In an entry, 0 means that the file is in no shard. */
	return id != 0 ? id : 1;
}

int cs_shard_find(const struct cs_index *index, uint64_t id, struct cs_shard *out,
		  char path[PATH_MAX])
{
	char buffer[CS_KEY_MAX];
	const struct cs_bytes name = cs_key_name(cs_key_shard(buffer, id));
	struct cs_entry record;
	const int rc = cs_index_find(index, 0, name.data, name.length, &record);

	if (rc < 0)
		return rc;
	if (!record.target)
		return -EBADMSG;

	/* A shard's record keeps its path, members and filters in fields that it has no use for. */
	memcpy(path, record.target, record.target_length);
	path[record.target_length] = '\0';
	*out = (struct cs_shard){
		.id = id,
		.path = path,
		.file = record,
		.members = record.id,
		.filters = record.shard,
	};
	out->file.shard = 0;
	out->file.target = NULL;
	out->file.target_length = 0;
	return 0;
}
