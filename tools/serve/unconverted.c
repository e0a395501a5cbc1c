/*
 * The checksum in a slot is the sum of those of the file's spans. So once the spans have been seen
 * to add up, each one's checksum can vouch for it. They take 8 bytes for each MiB, and are kept for
 * as long as the process runs.
 */
#include "tools/serve/unconverted.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"
#include "cachestore/host/read/blocks.h"

struct key {
	uint64_t seed, id, size, checksum;
};

struct known_file {
	struct key key;
	pthread_mutex_t
		lock; /* is held while the file is read whole; the rest never changes after */
	bool is_read, is_sound;
	uint64_t spans[];
};

static pthread_mutex_t files_lock = PTHREAD_MUTEX_INITIALIZER;
static void *files; /* a tree of struct known_file; guarded by `files_lock` */

static int compare_keys(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct key));
}

/* Returns NULL if there is no memory. Call with `files_lock`. */
static struct known_file *find_or_add(const struct key *key)
{
	struct known_file **found = tfind(key, &files, compare_keys);
	struct known_file *file;

	if (found)
		return *found;
	file = malloc(sizeof(*file) + howmany(key->size, CS_SPAN_SIZE) * sizeof(*file->spans));
	if (!file)
		return NULL;
	*file = (struct known_file){ .key = *key, .lock = PTHREAD_MUTEX_INITIALIZER };
	if (tsearch(file, &files, compare_keys))
		return file;
	free(file);
	return NULL;
}

static int read_span(const struct key *key, int fd, char *buffer, uint64_t offset,
		     uint64_t *checksum)
{
	const size_t length = cs_span_length(key->size, offset);
	const int rc = cs_read_at(fd, buffer, length, offset);

	if (rc == 0)
		*checksum = cs_checksum(key->seed, key->id, offset, buffer, length);
	return rc;
}

static bool spans_add_up(struct known_file *file, int fd, char *buffer)
{
	uint64_t sum = 0;

	for (uint64_t at = 0; at < file->key.size; at += CS_SPAN_SIZE) {
		uint64_t *checksum = &file->spans[at / CS_SPAN_SIZE];

		if (read_span(&file->key, fd, buffer, at, checksum) != 0)
			return false;
		sum += *checksum;
	}
	return sum == file->key.checksum;
}

static int learn_checksums(const struct known_file **out, const struct key *key, int fd,
			   char *buffer)
{
	struct known_file *file;

	pthread_mutex_lock(&files_lock);
	file = find_or_add(key);
	pthread_mutex_unlock(&files_lock);
	if (!file)
		return -ENOMEM;

	pthread_mutex_lock(&file->lock);
	if (!file->is_read)
		file->is_sound = spans_add_up(file, fd, buffer);
	file->is_read = true;
	pthread_mutex_unlock(&file->lock);
	*out = file;
	return file->is_sound ? 0 : -EBADMSG;
}

static int read_checked(const struct key *key, int fd, char *data, size_t length, uint64_t offset)
{
	char *buffer = malloc(CS_SPAN_SIZE);
	const struct known_file *file = NULL;
	int rc = buffer ? learn_checksums(&file, key, fd, buffer) : -ENOMEM;

	while (rc == 0 && length > 0) {
		const size_t within = offset % CS_SPAN_SIZE;
		const size_t count = MIN(length, CS_SPAN_SIZE - within);
		uint64_t checksum = 0;

		rc = read_span(key, fd, buffer, offset - within, &checksum);
		if (rc == 0 && checksum != file->spans[offset / CS_SPAN_SIZE])
			rc = -EBADMSG;
		if (rc == 0)
			data = mempcpy(data, buffer + within, count);
		length -= count;
		offset += count;
	}
	free(buffer);
	return rc;
}

int unconverted_read(const struct cs_slots *slots, const struct cs_entry *entry, char *data,
		     size_t length, uint64_t offset)
{
	struct key key = { .seed = slots->dataset->seed, .id = entry->id, .size = entry->size };
	struct cs_slot slot;
	int fd, rc = cs_slots_get(slots, entry->id, &slot);

	if (rc < 0)
		return rc;
	key.checksum = slot.checksum;
	fd = cs_large_open(slots->dataset, entry, O_CLOEXEC);
	if (fd < 0)
		return fd;
	rc = read_checked(&key, fd, data, length, offset);
	close(fd);
	return rc;
}
