/*
 * Writes a dataset's UUID and definition. They are stored twice, because nothing else in the cache
 * says where a dataset comes from, and so nothing else could repair them.
 */
#include "cachestore/write/dataset_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"

int cs_definition_replace(struct cs_definition *definition, const char *key, const char *value)
{
	const char *old = cs_definition_get(definition, key, NULL);

	if (old) {
		/* These are the offsets of the whole "key=value" string, with its NUL. */
		const size_t start = old - definition->text - strlen("=") - strlen(key);
		const size_t end = old - definition->text + strlen(old) + 1;

		memmove(definition->text + start, definition->text + end, definition->length - end);
		definition->length -= end - start;
	}
	return value ? cs_definition_add(definition, key, value) : 0;
}

bool cs_definition_equal(const struct cs_definition *a, const struct cs_definition *b)
{
	return a->length == b->length && memcmp(a->text, b->text, a->length) == 0;
}

int cs_dataset_read_copy(struct cs_dataset *dataset, const struct cs_cache *cache, const char *name)
{
	return cs_dataset_read_from(dataset, cache, name, CS_FILE_DATASET_COPY);
}

int cs_dataset_check_at(const char *path)
{
	const int fd = cs_open(path, O_RDONLY);
	struct cs_dataset dataset;
	int rc;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	rc = cs_dataset_read_fd(&dataset, fd);
	close(fd);
	return rc;
}

int cs_dataset_init(struct cs_dataset *dataset, const struct cs_cache *cache, const char *name)
{
	if (syscall(SYS_getrandom, dataset->uuid, sizeof(dataset->uuid), 0) < 0)
		return -errno;
	cs_dataset_set_name(dataset, cache, CS_DIR_STAGING, name);
	dataset->seed = cs_hash(dataset->uuid, sizeof(dataset->uuid), 0);
	dataset->version = CS_VERSION;
	return 0;
}

static int write_file(const struct cs_dataset *dataset, const char *name)
{
	const struct cs_definition *definition = &dataset->definition;
	const size_t size = sizeof(struct cs_disk_dataset) + definition->length;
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
	/* Readers use the main file, so the change takes effect only once its copy is safe. */
	const int rc = write_file(dataset, CS_FILE_DATASET_COPY);

	if (rc != 0)
		return rc;
	return write_file(dataset, CS_FILE_DATASET);
}

int cs_dataset_upgrade(struct cs_dataset *dataset)
{
	int rc;

	if (dataset->version == CS_VERSION)
		return 0;
	rc = cs_dataset_write(dataset);
	if (rc == 0)
		dataset->version = CS_VERSION;
	return rc;
}
