#include "cachestore/host/read/prefix_mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/base/mountinfo.h"
#include "cachestore/host/base/sys.h"

#define ON_THE_WAY_MAX 32
#define LOOP_DEVICE "/dev/loop"

/* A mount at the prefix or above it. Another may hide it. */
struct candidate {
	uint64_t fingerprint, dev;
	uint32_t id, parent_id;
	uint16_t point_length;
	bool is_automounter, is_image, has_volume_id;
};

struct search {
	const char *prefix;
	void (*visit)(const struct cs_prefix_mount *mount, void *arg);
	void *arg;
	unsigned count;
	struct candidate on_the_way[ON_THE_WAY_MAX];
};

/* Name by name, so that it does not matter where one path ends and the next begins. */
static uint64_t hash_path(const char *path, uint64_t hash)
{
	for (size_t length; *(path += strspn(path, "/")); path += length) {
		length = strcspn(path, "/");
		hash = cs_hash(path, length, hash);
	}
	return hash;
}

static bool starts_with(const char *text, const char *head)
{
	return strncmp(text, head, strlen(head)) == 0;
}

/* A loop device's number goes to one image after another. False if sysfs does not name this one. */
static bool hash_image(const char *source, uint64_t *hash)
{
	char path[CS_PATH_MAX], *partition;
	const unsigned long number = strtoul(source + strlen(LOOP_DEVICE), &partition, 10);
	const int fd =
		cs_open(cs_path(path, "/sys/block/loop%lu/loop/backing_file", number), O_RDONLY);
	const long length = fd < 0 ? fd : SYS(read, fd, path, sizeof(path));

	if (fd >= 0)
		SYS(close, fd);
	if (length > 0)
		*hash = hash_path(partition, cs_hash(path, length, *hash));
	return length > 0;
}

/* The names of disks, and the numbers of file systems in memory, are given out again too. */
static bool has_volume_id(const struct cs_mountinfo *mount)
{
	return strcmp(mount->type, "tmpfs") == 0 ||
	       (starts_with(mount->source, "/dev/") && !starts_with(mount->source, LOOP_DEVICE));
}

static uint64_t hash_volume_id(const char *point, uint64_t hash)
{
	struct statfs fs = { 0 };

	SYS(statfs, point, &fs);
	return cs_hash(&fs.f_fsid, sizeof(fs.f_fsid), hash);
}

/* Returns whether the source is an image file, which the hash then names for certain. */
static bool hash_source(const struct cs_mountinfo *mount, uint64_t *hash)
{
	if (starts_with(mount->source, LOOP_DEVICE)) {
		if (hash_image(mount->source, hash))
			return true;
		/* A fill and a job that both lack sysfs still tell one volume from another. */
		*hash = hash_volume_id(mount->point, *hash);
	}
	/* A source like "tmpfs" or "overlay" names nothing, so the device number has to. */
	if (!strchr(mount->source, '/'))
		*hash = cs_hash(&mount->dev, sizeof(mount->dev), *hash);
	if (strcmp(mount->type, "overlay") == 0)
		*hash = hash_path(mount->options, *hash);
	*hash = hash_path(mount->source, *hash);
	return false;
}

/* Names the directory at `below` in a mount. NFS shows a bind's path as a part of its source. */
static struct candidate describe(const struct cs_mountinfo *mount, const char *below, uint64_t hash)
{
	const bool is_image = hash_source(mount, &hash);

	return (struct candidate){
		.fingerprint = hash_path(below, hash_path(mount->root, hash)),
		.dev = mount->dev,
		.id = mount->id,
		.parent_id = mount->parent_id,
		.point_length = mount->point[1] ? strlen(mount->point) : 0,
		.is_automounter = strcmp(mount->type, "autofs") == 0,
		.is_image = is_image,
		.has_volume_id = has_volume_id(mount),
	};
}

static void offer(const struct search *search, struct candidate mount, const char *point,
		  const char *path)
{
	const struct cs_prefix_mount offered = {
		.path = path,
		.is_mount_point = mount.point_length == strlen(path),
		.is_image = mount.is_image,
		.fingerprint = mount.has_volume_id ? hash_volume_id(point, mount.fingerprint)
						   : mount.fingerprint,
		.dev = mount.dev,
	};

	if (!mount.is_automounter)
		search->visit(&offered, search->arg);
}

static int sort_mount(const struct cs_mountinfo *mount, void *arg)
{
	struct search *search = arg;
	const size_t length = mount->point[1] ? strlen(mount->point) : 0;

	if (cs_path_within(search->prefix, mount->point)) {
		if (search->count == ON_THE_WAY_MAX)
			return -E2BIG;
		search->on_the_way[search->count++] = describe(mount, search->prefix + length, 0);
	} else if (cs_path_within(mount->point, search->prefix)) {
		offer(search, describe(mount, "", hash_path(mount->point, 0)), mount->point,
		      mount->point);
	}
	return 0;
}

/* NULL for the mount that a look-up starts in. */
static const struct candidate *parent_of(const struct search *search, const struct candidate *child)
{
	for (const struct candidate *it = search->on_the_way;
	     it < search->on_the_way + search->count; it++)
		if (it != child && it->id == child->parent_id)
			return it;
	return NULL;
}

/* Of the mounts on `parent`, a look-up enters the first that it meets. */
static const struct candidate *first_mount_on(const struct search *search,
					      const struct candidate *parent)
{
	const struct candidate *first = NULL;

	for (const struct candidate *it = search->on_the_way;
	     it < search->on_the_way + search->count; it++)
		if (parent_of(search, it) == parent &&
		    (!first || it->point_length < first->point_length))
			first = it;
	return first;
}

/* After a chroot, the table lacks the mount that holds the root. */
static struct candidate unlisted_root(void)
{
	struct stat st;

	sys_stat(AT_FDCWD, "/", &st, 0);
	return (struct candidate){ .fingerprint = cs_hash(&st.st_ino, sizeof(st.st_ino), st.st_dev),
				   .dev = st.st_dev };
}

static struct candidate find_holder(const struct search *search)
{
	const struct candidate *holder = NULL;

	for (const struct candidate *next; (next = first_mount_on(search, holder));)
		holder = next;
	return holder ? *holder : unlisted_root();
}

int cs_prefix_mounts_each(const char *prefix, char buffer[CS_LINE_MAX],
			  void (*visit)(const struct cs_prefix_mount *mount, void *arg), void *arg)
{
	struct search search = { .prefix = prefix, .visit = visit, .arg = arg };
	const int rc = cs_mountinfo_each(buffer, sort_mount, &search);
	struct candidate holder;

	if (rc < 0)
		return rc;
	holder = find_holder(&search);
	snprintf(buffer, CS_LINE_MAX, "%.*s/", holder.point_length, prefix);
	offer(&search, holder, buffer, prefix);
	return 0;
}

bool cs_prefix_mounts_find(const struct cs_definition *definition, uint64_t fingerprint,
			   uint64_t *dev)
{
	const char *words = cs_definition_get(definition, CS_KEY_MOUNTS, NULL), *word;
	char head[CS_MOUNT_WORD_SIZE];

	sprintf(head, "%016" PRIx64 ":", fingerprint);
	word = words ? strstr(words, head) : NULL;
	if (word)
		*dev = strtoull(word + strlen(head), NULL, 16);
	return word;
}
