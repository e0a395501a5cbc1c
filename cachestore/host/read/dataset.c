#include "cachestore/host/read/dataset.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"

int cs_definition_add(struct cs_definition *definition, const char *key, const char *value)
{
	size_t length = strlen(key) + strlen(value) + sizeof("=");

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
	size_t length = strlen(key);

	for (; item < definition->text + definition->length; item += strlen(item) + 1)
		if (strncmp(item, key, length) == 0 && item[length] == '=')
			return item + length + 1;
	return NULL;
}

int cs_definition_replace(struct cs_definition *definition, const char *key, const char *value)
{
	const char *old = cs_definition_get(definition, key, NULL);

	if (old) {
		const size_t start = old - definition->text - strlen(key) - 1,
			     end = old + strlen(old) + 1 - definition->text;

		memmove(definition->text + start, definition->text + end, definition->length - end);
		definition->length -= end - start;
	}
	return value ? cs_definition_add(definition, key, value) : 0;
}

bool cs_definition_equal(const struct cs_definition *a, const struct cs_definition *b)
{
	return a->length == b->length && memcmp(a->text, b->text, a->length) == 0;
}

static int read_file(struct cs_dataset *dataset, int fd)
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
	definition->length = head.length;
	if (!cs_definition_get(definition, CS_KEY_PREFIX, NULL) ||
	    !cs_definition_get(definition, CS_KEY_SOURCE, NULL))
		return -EBADMSG;
	return 0;
}

static void place(struct cs_dataset *dataset, const struct cs_cache *cache, const char *dir,
		  const char *name)
{
	dataset->cache = cache;
	dataset->definition.length = 0;
	snprintf(dataset->name, sizeof(dataset->name), "%s", name);
	cs_path(dataset->dir, "%s/%s/%s", cache->dir, dir, name);
}

static int read_from(struct cs_dataset *dataset, const struct cs_cache *cache, const char *name,
		     const char *file)
{
	char path[CS_PATH_MAX];
	int fd, rc;

	place(dataset, cache, CS_DIR_DATASETS, name);
	fd = cs_open(cs_path(path, "%s/%s", dataset->dir, file), O_RDONLY);
	/* The directory may have arrived since, whole. */
	if (fd == -ENOENT && access(dataset->dir, F_OK) == 0) {
		fd = cs_open(path, O_RDONLY);
		if (fd == -ENOENT)
			return -EBADMSG;
	}
	if (fd < 0)
		return fd;
	rc = read_file(dataset, fd);
	close(fd);
	return rc;
}

int cs_dataset_read(struct cs_dataset *dataset, const struct cs_cache *cache, const char *name)
{
	return read_from(dataset, cache, name, CS_FILE_DATASET);
}

int cs_dataset_read_copy(struct cs_dataset *dataset, const struct cs_cache *cache, const char *name)
{
	return read_from(dataset, cache, name, CS_FILE_DATASET_COPY);
}

int cs_dataset_check_at(const char *path)
{
	struct cs_dataset dataset;
	int rc, fd = cs_open(path, O_RDONLY);

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	rc = read_file(&dataset, fd);
	close(fd);
	return rc;
}

int cs_dataset_init(struct cs_dataset *dataset, const struct cs_cache *cache, const char *name)
{
	if (syscall(SYS_getrandom, dataset->uuid, sizeof(dataset->uuid), 0) < 0)
		return -errno;
	place(dataset, cache, CS_DIR_STAGING, name);
	dataset->seed = cs_hash(dataset->uuid, sizeof(dataset->uuid), 0);
	return 0;
}

static int write_to(const struct cs_dataset *dataset, const char *name)
{
	const struct cs_definition *definition = &dataset->definition;
	size_t size = sizeof(struct cs_disk_dataset) + definition->length;
	char path[CS_PATH_MAX];
	struct {
		struct cs_disk_dataset head;
		char text[CS_DEFINITION_MAX];
	} file;

	file.head = (struct cs_disk_dataset){
		.header = cs_header_make(CS_MAGIC_DATASET, dataset->uuid),
		.length = definition->length,
		.checksum = cs_hash(definition->text, definition->length, dataset->seed),
	};
	memcpy(file.text, definition->text, definition->length);
	return cs_install(cs_path(path, "%s/%s", dataset->dir, name), &file, size, size, 0);
}

int cs_dataset_write(const struct cs_dataset *dataset)
{
	return write_to(dataset, CS_FILE_DATASET_COPY) ?: write_to(dataset, CS_FILE_DATASET);
}
