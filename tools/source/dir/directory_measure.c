/*
 * Finds the sizes that a mount does not know. rclone lists a file of unknown size as empty, and a
 * store that decompresses on the way lists the stored size, yet reading gives the whole file.
 *
 * Such a mount's times and seeks may be as wrong as its sizes. So a digest is the version of a
 * measured file, which is only ever read from start to end.
 */
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/read/index.h"
#include "tools/source/dir/directory.h"
#include "tools/util/array.h"
#include "tools/util/digest.h"
#include "tools/util/volume.h"

/* These never give a byte beyond the size that they list. */
static bool knows_sizes(long fs_type)
{
	return volume_is_local(fs_type) || fs_type == NFS_SUPER_MAGIC;
}

bool directory_may_misstate(const struct directory *directory, const struct cs_entry *file)
{
	return !knows_sizes(directory->fs_type) || (file->nlink && file->dev != directory->dev);
}

/* Another file system may be mounted below the root. Each thread remembers the last that it met. */
static bool is_on_doubtful_mount(const struct directory *directory, const char *path, dev_t dev)
{
	static _Thread_local dev_t last_dev;
	static _Thread_local bool is_doubtful;
	struct statfs fs;
	int fd;

	if (dev == directory->dev)
		return !knows_sizes(directory->fs_type);
	if (dev == last_dev)
		return is_doubtful;
	fd = openat(directory->root, path, O_PATH | O_CLOEXEC);
	if (fd < 0)
		return true;
	is_doubtful = fstatfs(fd, &fs) != 0 || !knows_sizes(fs.f_type);
	last_dev = dev;
	close(fd);
	return is_doubtful;
}

static uint64_t hash_of(const char *path)
{
	return cs_hash(path, strlen(path), 0);
}

int directory_refuse_size(struct directory *directory, const struct fetch *fetch)
{
	struct misstated *misstated = &directory->misstated;
	const uint64_t hash = hash_of(fetch->path);

	/* An agent lists nothing, and would only collect them. */
	if (!misstated->is_wanted || !directory_may_misstate(directory, &fetch->entry))
		return SOURCE_CHANGED;
	pthread_mutex_lock(&misstated->lock);
	/* Without the memory, the file fails again after the next listing, and is then named. */
	array_append(misstated->hashes, misstated->count, hash);
	misstated->is_sorted = false;
	pthread_mutex_unlock(&misstated->lock);
	return SOURCE_CHANGED;
}

static bool was_misstated(struct misstated *misstated, const char *path)
{
	bool found;

	pthread_mutex_lock(&misstated->lock);
	misstated->is_wanted = true;
	if (!misstated->is_sorted)
		array_sort_by_id(misstated->hashes, misstated->count, sizeof(uint64_t));
	misstated->is_sorted = true;
	found = array_find_by_id(misstated->hashes, misstated->count, sizeof(uint64_t),
				 hash_of(path));
	pthread_mutex_unlock(&misstated->lock);
	return found;
}

/* An empty file needs no version. */
static void set_measured(struct directory *directory, struct cs_entry *file, uint64_t size,
			 char tag[CS_DIGEST_TAG_LENGTH], uint64_t digest)
{
	file->flags |= CS_ENTRY_MEASURED;
	file->size = size;
	if (size == 0)
		return;
	/* With fewer blocks, tar and cp would take it for holes. */
	file->blocks = MAX(file->blocks, howmany(size, S_BLKSIZE));
	cs_digest_tag_set(file, tag, digest);
	directory->has_digests = true;
}

static bool find_measured(const struct cs_index *index, const char *path, struct cs_entry *out)
{
	uint64_t position;

	return index && cs_index_locate(index, path, out, &position) == 0 &&
	       (out->flags & CS_ENTRY_MEASURED);
}

/* A mount that knows neither a file's size nor its time could not show a change. */
static bool is_unchanged(const struct cs_entry *listed, struct cs_entry measured)
{
	if (listed->mtime.tv_sec == 0 || (measured.size == 0 && listed->size > 0))
		return false;
	measured.size = listed->size;
	measured.tag_length = 0;
	return cs_entry_same_version(listed, &measured);
}

static int open_file(const struct directory *directory, const char *path)
{
	const int fd = openat(directory->root, path, directory->read_flags);
	const int rc = fd < 0 ? -errno : directory_ready_file(fd);

	if (rc < 0 && fd >= 0)
		close(fd);
	return rc < 0 ? rc : fd;
}

/* A size that proves right is left as it is, unless the mount has been wrong about it before. */
static int read_to_measure(struct directory *directory, const char *path, struct cs_entry *file,
			   char tag[CS_DIGEST_TAG_LENGTH], bool had_digest)
{
	struct digest digest;
	const int rc = digest_file(&digest, open_file(directory, path));

	if (rc == 0 && (file->size == 0 || file->size != digest.length || had_digest))
		set_measured(directory, file, digest.length, tag, digest_value(&digest));
	return rc;
}

int directory_measure(struct directory *directory, const char *path, struct cs_entry *file,
		      char tag[CS_DIGEST_TAG_LENGTH])
{
	const struct source *source = &directory->source;
	bool was_measured, had_digest, is_misstated;
	struct cs_entry last;
	int rc;

	if (!S_ISREG(file->mode) || (file->flags & CS_ENTRY_REFUSED) ||
	    !is_on_doubtful_mount(directory, path, file->dev))
		return 0;
	is_misstated = was_misstated(&directory->misstated, path);
	was_measured = find_measured(source->last_index, path, &last);
	had_digest = was_measured && cs_digest_tag_is_on(&last);
	if (was_measured && !is_misstated && !source->measures_again && is_unchanged(file, last)) {
		set_measured(directory, file, last.size, tag,
			     had_digest ? cs_digest_tag_value(&last) : 0);
		return 0;
	}
	if (file->size > 0 && !is_misstated && !had_digest)
		return 0;
	rc = read_to_measure(directory, path, file, tag, had_digest);
	if (rc == -EACCES && file->size == 0)
		file->flags |= CS_ENTRY_REFUSED;
	return rc == -EACCES ? 0 : rc;
}

/* Reads the next `length` bytes into the fetch's data. -ENODATA: the file ends before. */
static int take(int fd, const struct fetch *fetch, size_t length, struct digest *digest)
{
	for (size_t done = 0; done < length;) {
		const ssize_t n = read(fd, fetch->data + done, length - done);

		if (n <= 0)
			return n == 0 ? -ENODATA : -errno;
		done += n;
	}
	digest_add(digest, fetch->data, length);
	return 0;
}

static int read_through(int fd, struct request_queue *feed, struct fetch *fetch,
			struct digest *digest)
{
	int rc = digest_read(digest, fd, fetch->offset);

	while (rc == 0 && fetch->length > fetch->room) {
		rc = take(fd, fetch, fetch->room, digest);
		if (rc == 0 && !feed->spill(feed, fetch))
			rc = SOURCE_CHANGED;
	}
	rc = rc ?: take(fd, fetch, fetch->length, digest);
	return rc ?: digest_read(digest, fd, UINT64_MAX);
}

int directory_read_measured(struct directory *directory, struct request_queue *feed,
			    struct fetch *fetch)
{
	const uint64_t first = fetch->offset;
	const int fd = open_file(directory, fetch->path);
	struct digest digest;
	int rc;

	if (fd < 0)
		return fd;
	digest_init(&digest);
	rc = read_through(fd, feed, fetch, &digest);
	close(fd);
	if (rc == -ENODATA ||
	    (rc == 0 && digest_value(&digest) != cs_digest_tag_value(&fetch->entry)))
		return directory_refuse_size(directory, fetch);
	/* What has been spilled is not vouched for yet, so no retry may build on it. */
	if (rc < 0)
		return fetch->offset > first ? SOURCE_CHANGED : rc;
	return source_check_seen(fetch, CS_SEEN_LISTED);
}
