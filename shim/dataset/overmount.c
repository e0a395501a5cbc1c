/*
 * A check reads the kernel's table of mounts, and compares it with the mounts that the fill stored.
 * That needs no call to the source. Only a mount that the fill did not have is examined with stat,
 * to see whether it shows the listed files.
 */
#include "shim/dataset/overmount.h"

#include <assert.h>
#include <string.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/read/prefix_mounts.h"
#include "shim/base/critical.h"
#include "shim/base/log.h"
#include "shim/base/slab.h"
#include "shim/dataset/catalog.h"
#include "shim/dataset/source_dir.h"
#include "shim/dataset/warn.h"

/* The state of one check. It is kept in a text buffer, off the stack. */
struct survey {
	struct dataset *dataset;
	struct overmounts found;
	bool knows_mounts; /* the fill stored its mounts, and ours could be read */
	bool overflowed;   /* there were too many new mounts to remember */

	/* The mounts that the fill did not have. Their paths are kept in `paths`. */
	unsigned new_mount_count;
	struct new_mount {
		const char *path;
		bool is_mount_point, is_image;
	} new_mounts[OVERMOUNT_PATHS_MAX];
	size_t paths_length;
	char paths[PATH_MAX + PATH_MAX / 2];
};
static_assert(sizeof(struct survey) <= SLAB_TEXT_SIZE, "it fits a text buffer");

static void note_device(struct overmounts *found, uint64_t listed, uint64_t current)
{
	const unsigned at = found->device_count;

	if (listed == current || at == OVERMOUNT_DEVICES_MAX)
		return;
	found->devices[at].listed = listed;
	found->devices[at].current = current;
	found->device_count++;
}

static void note_new_mount(struct survey *survey, const struct cs_prefix_mount *seen)
{
	const size_t size = strlen(seen->path) + 1;
	char *path = survey->paths + survey->paths_length;

	if (survey->new_mount_count == OVERMOUNT_PATHS_MAX ||
	    size > sizeof(survey->paths) - survey->paths_length) {
		survey->overflowed = true;
		return;
	}
	memcpy(path, seen->path, size);
	survey->new_mounts[survey->new_mount_count++] = (struct new_mount){
		.path = path,
		.is_mount_point = seen->is_mount_point,
		.is_image = seen->is_image,
	};
	survey->paths_length += size;
}

static void note_mount(const struct cs_prefix_mount *seen, void *arg)
{
	struct survey *survey = arg;
	uint64_t listed_dev;

	survey->found.digest += cs_hash(&seen->dev, sizeof(seen->dev), seen->fingerprint);
	if (seen->path[survey->dataset->prefix_length] != '\0')
		survey->found.has_mounts_below = true;
	if (cs_prefix_mounts_find(&survey->dataset->stored.definition, seen->fingerprint,
				  &listed_dev))
		note_device(&survey->found, listed_dev, seen->dev);
	else
		note_new_mount(survey, seen);
}

static int read_mounts(struct survey *survey)
{
	char *buffer = slab_get_text();
	int rc = -ENOMEM;

	critical_enter();
	if (buffer)
		rc = cs_prefix_mounts_each(survey->dataset->prefix, buffer, note_mount, survey);
	critical_leave();
	slab_put_text(buffer);
	return rc;
}

/*
 * Without /proc, the prefix itself is examined as if it were a new mount. That is repeated only if
 * the process's root directory changes.
 */
static void assume_unknown_mounts(struct survey *survey)
{
	struct stat root;

	sys_stat(AT_FDCWD, "/", &root, 0);
	survey->found.digest = cs_hash(&root.st_ino, sizeof(root.st_ino), root.st_dev);
	survey->found.has_mounts_below = true;
	note_new_mount(survey, &(struct cs_prefix_mount){ .path = survey->dataset->prefix });
}

/* Whether a new mount, for which stat gave `st`, shows the directory or file that was listed. */
static bool is_as_listed(const struct survey *survey, const struct new_mount *new_mount,
			 const struct cs_entry *listed, const struct stat *st)
{
	const struct cs_entry found = cs_entry_from_stat(st);

	/* Two editions of a disk image may have the very same times at their roots. */
	if (survey->knows_mounts && new_mount->is_image)
		return false;
	if (cs_entry_same_version(listed, &found))
		return true;
	/*
	 * The roots of file systems share their inode numbers, and a new mount may get an old one's
	 * device number. So those two are trusted only where nothing is known to have been mounted.
	 */
	return !survey->knows_mounts && found.dev == listed->dev && found.ino == listed->ino;
}

static void add_overmount(struct survey *survey, const char *path, bool hides_content)
{
	const struct dataset *dataset = survey->dataset;
	const char *below = path + dataset->prefix_length;

	survey->found.path_keys[survey->found.path_count++] = cs_path_id(below);
	if (hides_content)
		log_debug(CS_NOT_SERVED "something else is mounted at '%s'", path);
	if (*below == '\0')
		warn_overmounted(dataset);
}

static bool is_empty_directory(const struct dataset *dataset, const struct cs_entry *entry)
{
	struct cs_scan scan;

	return S_ISDIR(entry->mode) && cs_scan_dir(&scan, &dataset->index, entry->id, 0) == 0;
}

/* Records a new mount either as the same source with a new device number, or as an overmount. */
static void examine(struct survey *survey, const struct new_mount *new_mount)
{
	const struct dataset *dataset = survey->dataset;
	const char *below = new_mount->path + dataset->prefix_length;
	struct cs_entry listed = dataset->index.root;
	bool is_listed = true;
	bool hides_content;
	uint64_t position;
	struct stat st;

	if (sys_stat(AT_FDCWD, new_mount->path, &st, 0) < 0)
		return;
	if (*below)
		is_listed = cs_index_locate(&dataset->index, below + 1, &listed, &position) == 0;
	if (is_listed && is_as_listed(survey, new_mount, &listed, &st)) {
		note_device(&survey->found, listed.dev, st.st_dev);
		return;
	}
	/* An empty directory with nothing mounted on it is only a source that is unmounted. */
	if (!new_mount->is_mount_point && !source_dir_exists(dataset))
		return;
	hides_content = is_listed && !is_empty_directory(dataset, &listed);
	add_overmount(survey, new_mount->path, hides_content);
}

/* Readers take no lock, so the arrays are written before their counts, and the digest last. */
static void publish(struct overmounts *overmounts, const struct overmounts *found)
{
	critical_lock();
	for (unsigned i = 0; i < found->path_count; i++)
		overmounts->path_keys[i] = found->path_keys[i];
	for (unsigned i = 0; i < found->device_count; i++) {
		overmounts->devices[i].listed = found->devices[i].listed;
		overmounts->devices[i].current = found->devices[i].current;
	}
	overmounts->path_count = found->path_count;
	overmounts->device_count = found->device_count;
	overmounts->has_mounts_below = found->has_mounts_below;
	overmounts->digest = found->digest;
	critical_unlock();
}

/*
 * Examining a mount may wait for a server. So it is done without the lock, and
 * only after a change.
 */
static void update(struct dataset *dataset, struct survey *survey)
{
	const bool is_first = dataset->overmounts.epoch == 0;
	const int rc = read_mounts(survey);

	if (rc < 0)
		assume_unknown_mounts(survey);
	if (!is_first &&
	    (dataset_error_is_shortage(rc) || survey->found.digest == dataset->overmounts.digest))
		return;
	survey->knows_mounts =
		rc == 0 && cs_definition_get(&dataset->stored.definition, CS_KEY_MOUNTS, NULL);
	if (survey->overflowed) {
		add_overmount(survey, dataset->prefix, true);
	} else {
		for (unsigned i = 0; i < survey->new_mount_count; i++)
			examine(survey, &survey->new_mounts[i]);
	}
	publish(&dataset->overmounts, &survey->found);
}

/* This is out of line, so that overmount_check() can be inlined into each look-up. */
static __attribute__((noinline)) void check_now(struct dataset *dataset, uint64_t epoch)
{
	struct survey *survey = (struct survey *)(void *)slab_get_text();

	if (!survey)
		return;
	memset(survey, 0, offsetof(struct survey, paths));
	survey->dataset = dataset;
	update(dataset, survey);
	dataset->overmounts.epoch = epoch;
	slab_put_text((char *)survey);
}

void overmount_check(struct dataset *dataset)
{
	const uint64_t epoch = catalog_epoch();

	if (dataset->in_place && dataset->overmounts.epoch != epoch)
		check_now(dataset, epoch);
}
