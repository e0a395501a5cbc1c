/*
 * Reads and checks a dataset's `dataset` file, and looks up keys in the definition that it holds.
 */
#include "cachestore/host/read/dataset.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/base/sys.h"

int cs_definition_add(struct cs_definition *definition, const char *key, const char *value)
{
	/* The size of "=" also counts the item's NUL. */
	const size_t length = strlen(key) + strlen(value) + sizeof("=");

	if (length > CS_DEFINITION_MAX - definition->length)
		return -E2BIG;
	snprintf(definition->text + definition->length, length, "%s=%s", key, value);
	definition->length += length;
	return 0;
}

const char *cs_definition_get(const struct cs_definition *definition, const char *key,
			      const char *after)
{
	const char *item = after ? after + strlen(after) + 1 : definition->text;
	const size_t length = strlen(key);

	for (; item < definition->text + definition->length; item += strlen(item) + 1)
		if (strncmp(item, key, length) == 0 && item[length] == '=')
			return item + length + 1;
	return NULL;
}

int cs_dataset_read_fd(struct cs_dataset *dataset, int fd)
{
	struct cs_definition *definition = &dataset->definition;
	struct cs_disk_dataset head;
	int rc = cs_read_at(fd, &head, sizeof(head), 0);

	if (rc == 0)
		rc = cs_header_check(&head.header, CS_MAGIC_DATASET, NULL);
	if (rc == 0 && (head.length == 0 || head.length > CS_DEFINITION_MAX))
		rc = -EBADMSG;
	if (rc == 0)
		rc = cs_read_at(fd, definition->text, head.length, sizeof(head));
	if (rc != 0)
		return rc;

	memcpy(dataset->uuid, head.header.uuid, sizeof(dataset->uuid));
	dataset->seed = cs_hash(dataset->uuid, sizeof(dataset->uuid), 0);
	if (cs_hash(definition->text, head.length, dataset->seed) != head.checksum ||
	    definition->text[head.length - 1] != '\0')
		return -EBADMSG;
	dataset->version = head.header.version;
	definition->length = head.length;
	if (!cs_definition_get(definition, CS_KEY_PREFIX, NULL) ||
	    !cs_definition_get(definition, CS_KEY_SOURCE, NULL))
		return -EBADMSG;
	return 0;
}

void cs_dataset_set_name(struct cs_dataset *dataset, const struct cs_cache *cache, const char *dir,
			 const char *name)
{
	dataset->cache = cache;
	dataset->definition.length = 0;
	snprintf(dataset->name, sizeof(dataset->name), "%s", name);
	cs_path(dataset->dir, "%s/%s/%s", cache->dir, dir, name);
}

int cs_dataset_read_from(struct cs_dataset *dataset, const struct cs_cache *cache, const char *name,
			 const char *file)
{
	char path[CS_PATH_MAX];
	int fd, rc;

	cs_dataset_set_name(dataset, cache, CS_DIR_DATASETS, name);
	fd = cs_open(cs_path(path, "%s/%s", dataset->dir, file), O_RDONLY);
	/*
	 * A directory without this file is damaged. But a fill may have renamed the whole directory
	 * into the cache since the first attempt, so the file is tried once more.
	 */
	if (fd == -ENOENT && sys_access(dataset->dir, F_OK) == 0) {
		fd = cs_open(path, O_RDONLY);
		if (fd == -ENOENT)
			return -EBADMSG;
	}
	if (fd < 0)
		return fd;
	rc = cs_dataset_read_fd(dataset, fd);
	SYS(close, fd);
	return rc;
}

int cs_dataset_read(struct cs_dataset *dataset, const struct cs_cache *cache, const char *name)
{
	return cs_dataset_read_from(dataset, cache, name, CS_FILE_DATASET);
}
