/*
 * Finds the mounts of an in-place prefix in the kernel's table, and computes their fingerprints.
 *
 * A mount below the prefix is reported as soon as it is read. The mounts at or above the prefix are
 * collected first, since one may hide another, and only the one that holds the prefix is reported.
 *
 * Fingerprints are stored, so what goes into them must not change. docs/format.md lists it.
 */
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

#define CANDIDATES_MAX 32
#define LOOP_DEVICE "/dev/loop"

/* What is kept of a mount after its line in the table has gone. */
struct mount_summary {
	uint64_t fingerprint; /* without the volume id, which takes a system call to get */
	uint64_t dev;
	uint32_t id, parent_id;
	uint16_t point_length; /* of the mount point's path; 0 for the root */
	bool is_automounter, is_image, has_volume_id;
};

struct search {
	const char *prefix;
	void (*visit)(const struct cs_prefix_mount *mount, void *arg);
	void *arg;
	/* The mounts at or above the prefix, one of which holds it. */
	unsigned count;
	struct mount_summary candidates[CANDIDATES_MAX];
};

/*
 * Adds a path to a hash. It goes name by name, so that it does not matter where one path ends and
 * the next begins.
 */
static uint64_t hash_path(const char *path, uint64_t hash)
{
	for (;;) {
		const char *name = path + strspn(path, "/");
		const size_t length = strcspn(name, "/");

		if (length == 0)
			return hash;
		hash = cs_hash(name, length, hash);
		path = name + length;
	}
}

static bool starts_with(const char *text, const char *head)
{
	return strncmp(text, head, strlen(head)) == 0;
}

/*
 * Adds the path of a loop device's image file, and any partition, to `*hash`. The device's number
 * would not do, since it is given to one image after another. Returns false if sysfs cannot tell.
 */
static bool hash_image(const char *device, uint64_t *hash)
{
	char buffer[CS_PATH_MAX];
	char *partition;
	const unsigned long number = strtoul(device + strlen(LOOP_DEVICE), &partition, 10);
	long length;
	int fd;

	cs_path(buffer, "/sys/block/loop%lu/loop/backing_file", number);
	fd = cs_open(buffer, O_RDONLY);
	if (fd < 0)
		return false;
	length = SYS(read, fd, buffer, sizeof(buffer));
	SYS(close, fd);
	if (length <= 0)
		return false;
	*hash = cs_hash(buffer, length, *hash);
	*hash = hash_path(partition, *hash);
	return true;
}

/*
 * Whether the fingerprint needs the volume's id from statfs(). The name of a disk, and the device
 * number of a tmpfs, may be given to another volume later.
 */
static bool has_volume_id(const struct cs_mountinfo *mount)
{
	if (strcmp(mount->type, "tmpfs") == 0)
		return true;
	return starts_with(mount->source, "/dev/") && !starts_with(mount->source, LOOP_DEVICE);
}

static uint64_t hash_volume_id(const char *point, uint64_t hash)
{
	struct statfs fs = { 0 };

	SYS(statfs, point, &fs);
	return cs_hash(&fs.f_fsid, sizeof(fs.f_fsid), hash);
}

/*
 * Adds what identifies the mounted file system to `*hash`. Returns true if that is an image file on
 * a loop device, which the hash then identifies for certain.
 */
static bool hash_file_system(const struct cs_mountinfo *mount, uint64_t *hash)
{
	if (starts_with(mount->source, LOOP_DEVICE)) {
		if (hash_image(mount->source, hash))
			return true;
		/* A fill and a job that both lack sysfs can still tell one volume from another. */
		*hash = hash_volume_id(mount->point, *hash);
	}
	/*
	 * A mount source like "tmpfs" or "overlay" identifies nothing, so the device number has to.
	 */
	if (!strchr(mount->source, '/'))
		*hash = cs_hash(&mount->dev, sizeof(mount->dev), *hash);
	if (strcmp(mount->type, "overlay") == 0)
		*hash = hash_path(mount->options, *hash);
	*hash = hash_path(mount->source, *hash);
	return false;
}

static size_t point_length_of(const struct cs_mountinfo *mount)
{
	return strcmp(mount->point, "/") == 0 ? 0 : strlen(mount->point);
}

/*
 * Summarizes a mount, with the fingerprint of the directory at the path `below` its mount point.
 * `hash` is the value that the fingerprint starts from.
 */
static struct mount_summary summarize(const struct cs_mountinfo *mount, const char *below,
				      uint64_t hash)
{
	const bool is_image = hash_file_system(mount, &hash);

	/*
	 * The mount's source, its root and `below` are hashed as one series of names. NFS shows the
	 * path of a bind mount as part of the source, where other file systems show it as the root.
	 */
	hash = hash_path(mount->root, hash);
	hash = hash_path(below, hash);
	return (struct mount_summary){
		.fingerprint = hash,
		.dev = mount->dev,
		.id = mount->id,
		.parent_id = mount->parent_id,
		.point_length = point_length_of(mount),
		.is_automounter = strcmp(mount->type, "autofs") == 0,
		.is_image = is_image,
		.has_volume_id = has_volume_id(mount),
	};
}

/* Gives the caller a mount that is mounted at `point`, and shows the directory at `path`. */
static void report(const struct search *search, struct mount_summary mount, const char *point,
		   const char *path)
{
	struct cs_prefix_mount reported = {
		.path = path,
		.is_mount_point = mount.point_length == strlen(path),
		.is_image = mount.is_image,
		.fingerprint = mount.fingerprint,
		.dev = mount.dev,
	};

	if (mount.has_volume_id)
		reported.fingerprint = hash_volume_id(point, mount.fingerprint);
	if (!mount.is_automounter)
		search->visit(&reported, search->arg);
}

/* Collects a mount that is at or above the prefix, and reports one that is below it. */
static int visit_mount(const struct cs_mountinfo *mount, void *arg)
{
	struct search *search = arg;

	if (cs_path_within(search->prefix, mount->point)) {
		const char *below = search->prefix + point_length_of(mount);

		if (search->count == CANDIDATES_MAX)
			return -E2BIG;
		search->candidates[search->count++] = summarize(mount, below, 0);
	} else if (cs_path_within(mount->point, search->prefix)) {
		const uint64_t point_hash = hash_path(mount->point, 0);

		report(search, summarize(mount, "", point_hash), mount->point, mount->point);
	}
	return 0;
}

/* Returns the candidate that `child` is mounted on, or NULL if a look-up starts in `child`. */
static const struct mount_summary *parent_of(const struct search *search,
					     const struct mount_summary *child)
{
	for (unsigned i = 0; i < search->count; i++) {
		const struct mount_summary *mount = &search->candidates[i];

		if (mount != child && mount->id == child->parent_id)
			return mount;
	}
	return NULL;
}

/*
 * Returns the mount that a look-up of the prefix enters from `parent`, or NULL. Of the mounts on
 * `parent`, that is the one with the shortest mount point, which hides the others.
 */
static const struct mount_summary *first_mount_on(const struct search *search,
						  const struct mount_summary *parent)
{
	const struct mount_summary *first = NULL;

	for (unsigned i = 0; i < search->count; i++) {
		const struct mount_summary *mount = &search->candidates[i];

		if (parent_of(search, mount) != parent)
			continue;
		if (!first || mount->point_length < first->point_length)
			first = mount;
	}
	return first;
}

/* After a chroot, the table lacks the mount that holds the root. The root's inode stands for it. */
static struct mount_summary unlisted_root(void)
{
	struct stat st;

	sys_stat(AT_FDCWD, "/", &st, 0);
	return (struct mount_summary){
		.fingerprint = cs_hash(&st.st_ino, sizeof(st.st_ino), st.st_dev),
		.dev = st.st_dev,
	};
}

/*
 * Goes from mount to mount as a look-up of the prefix would, and returns the one that it ends in.
 */
static struct mount_summary find_holder(const struct search *search)
{
	const struct mount_summary *holder = NULL;
	const struct mount_summary *next = first_mount_on(search, NULL);

	while (next) {
		holder = next;
		next = first_mount_on(search, holder);
	}
	return holder ? *holder : unlisted_root();
}

int cs_prefix_mounts_each(const char *prefix, char buffer[CS_LINE_MAX],
			  void (*visit)(const struct cs_prefix_mount *mount, void *arg), void *arg)
{
	struct search search = { .prefix = prefix, .visit = visit, .arg = arg };
	const int rc = cs_mountinfo_each(buffer, visit_mount, &search);
	struct mount_summary holder;

	if (rc < 0)
		return rc;
	holder = find_holder(&search);
	/* The holder's mount point is the start of the prefix. */
	snprintf(buffer, CS_LINE_MAX, "%.*s/", holder.point_length, prefix);
	report(&search, holder, buffer, prefix);
	return 0;
}

bool cs_prefix_mounts_find(const struct cs_definition *definition, uint64_t fingerprint,
			   uint64_t *dev)
{
	const char *words = cs_definition_get(definition, CS_KEY_MOUNTS, NULL);
	char head[CS_MOUNT_WORD_SIZE];
	const char *word;

	if (!words)
		return false;
	sprintf(head, "%016" PRIx64 ":", fingerprint);
	word = strstr(words, head);
	if (!word)
		return false;
	*dev = strtoull(word + strlen(head), NULL, 16);
	return true;
}
