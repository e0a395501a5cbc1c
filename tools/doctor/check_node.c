/* Checks what the node provides: the cache's disks, io_uring, and enough descriptors. */
#include <errno.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "tools/doctor/doctor.h"
#include "tools/source/dir/directory.h"
#include "tools/util/macros.h"
#include "tools/util/text.h"
#include "tools/util/volume.h"

/* The shim uses up to a quarter of a process's descriptors to keep packs open, and at most 512. */
#define DESCRIPTORS_PER_PACK 4
#define OPEN_PACKS_MAX 512
#define DESCRIPTORS_MIN 1024
#define DESCRIPTORS_ADVISED (DESCRIPTORS_PER_PACK * OPEN_PACKS_MAX) /* enough for any dataset */

struct mount {
	char point[PATH_MAX];
	char type[64];
	const char *unsafe_option; /* an option that lets a sync return too early, or NULL */
};

struct drive {
	const char *dir;
	/* `dir` itself, or if that has not been made yet, the nearest directory above it. */
	char existing[CS_CACHE_PATH_MAX];
	struct statfs fs;
};

static void describe_mount(struct mount *out, const struct mntent *entry)
{
	static const char *const unsafe_options[] = { "nobarrier", "barrier=0", "barrier=none",
						      "volatile", "fsync=volatile" };

	snprintf(out->point, sizeof(out->point), "%s", entry->mnt_dir);
	snprintf(out->type, sizeof(out->type), "%s", entry->mnt_type);
	out->unsafe_option = NULL;
	for (size_t i = 0; i < COUNT_OF(unsafe_options); i++) {
		if (hasmntopt(entry, unsafe_options[i]))
			out->unsafe_option = unsafe_options[i];
	}
}

/* Returns whether a later entry of the mount table takes over `path` from the mount `found`. */
static bool covers(const struct mntent *entry, const struct mount *found, const char *path)
{
	/* The root need not come first in the table, but it never covers another mount. */
	if (strcmp(entry->mnt_dir, "/") == 0)
		return strcmp(found->point, "/") == 0;
	return cs_path_within(path, entry->mnt_dir);
}

/* Of the mounts on the way to a path, the one that was mounted last hides the others. */
static struct mount find_mount(const char *path)
{
	struct mount found = { .point = "/", .type = "an unknown file system" };
	FILE *table = setmntent("/proc/self/mounts", "re");

	if (!table)
		return found;
	for (const struct mntent *entry = getmntent(table); entry; entry = getmntent(table)) {
		if (covers(entry, &found, path))
			describe_mount(&found, entry);
	}
	endmntent(table);
	return found;
}

static void check_is_local(struct doctor *doctor, const struct drive *drive,
			   const struct mount *mount)
{
	const char *remedy = "set LARDER_CACHE to a directory on the node's own NVMe";

	doctor->topic = "disk";
	if (drive->fs.f_type == TMPFS_MAGIC || drive->fs.f_type == RAMFS_MAGIC)
		doctor_say(doctor, VERDICT_WARN, remedy,
			   "'%s' is on %s, so it takes memory from the job", drive->dir,
			   mount->type);
	else if (!volume_is_local(drive->fs.f_type))
		doctor_say(doctor, VERDICT_FAIL, remedy,
			   "'%s' is on %s, which is not known to be a local disk", drive->dir,
			   mount->type);
	else
		doctor_ok(doctor, "'%s' is on a local disk (%s)", drive->dir, mount->type);
}

static void check_barriers(struct doctor *doctor, const struct mount *mount)
{
	doctor->topic = "barriers";
	if (mount->unsafe_option)
		doctor_say(
			doctor, VERDICT_FAIL,
			"mount it without that option; until then, run 'larder verify --repair' after each crash",
			"'%s' is mounted with %s, so a power cut can leave wrong bytes in the cache",
			mount->point, mount->unsafe_option);
	else
		doctor_ok(doctor, "no option of '%s' turns write barriers off", mount->point);
}

static bool has_reached_min_free(const struct drive *drive, struct cs_min_free min_free)
{
	int64_t headroom = 0;

	if (cs_min_free_headroom(drive->existing, min_free, &headroom) != 0)
		return false;
	return headroom <= 0;
}

static void check_space(struct doctor *doctor, const struct drive *drive,
			struct cs_min_free min_free)
{
	const struct short_text free_space =
		text_size((double)drive->fs.f_bavail * (double)drive->fs.f_frsize);

	doctor->topic = "space";
	if (access(drive->existing, W_OK) != 0)
		doctor_say(doctor, VERDICT_WARN,
			   "to fill, name a directory of your own with --cache or LARDER_CACHE",
			   "cannot write to '%s': %s; jobs can read it, but nothing is added",
			   drive->existing, cs_strerror(-errno));
	else if (has_reached_min_free(drive, min_free))
		doctor_say(
			doctor, VERDICT_WARN,
			"free some space with 'larder gc --idle 7d' or 'larder evict', or lower --min-free",
			"'%s' has %s free, which is no more than --min-free, so nothing is added",
			drive->dir, free_space.text);
	else
		doctor_ok(doctor, "'%s' has %s free", drive->dir, free_space.text);
}

/* Removes the last component of an absolute path. Returns false if it is the root already. */
static bool go_to_parent(char *path)
{
	char *slash = strrchr(path, '/');

	if (strcmp(path, "/") == 0)
		return false;
	if (slash == path)
		slash++;
	*slash = '\0';
	return true;
}

void doctor_check_drive(struct doctor *doctor, const char *dir, struct cs_min_free min_free)
{
	struct drive drive = { .dir = dir };
	struct mount mount;

	stpcpy(drive.existing, dir);
	while (statfs(drive.existing, &drive.fs) != 0) {
		if (!go_to_parent(drive.existing))
			break;
	}
	mount = find_mount(drive.existing);
	check_is_local(doctor, &drive, &mount);
	check_barriers(doctor, &mount);
	check_space(doctor, &drive, min_free);
}

void doctor_check_uring(struct doctor *doctor)
{
	const int rc = directory_probe_uring();

	doctor->topic = "io_uring";
	if (rc == 0)
		doctor_ok(doctor, "io_uring is allowed");
	else
		doctor_say(
			doctor, VERDICT_WARN,
			"fill outside the container, allow io_uring in its seccomp profile, or check the sysctl kernel.io_uring_disabled; it needs Linux 5.6",
			"io_uring is not available (%s), so 'larder fill' and 'larder verify' are slower; jobs do not need it",
			cs_strerror(rc));
}

void doctor_check_descriptors(struct doctor *doctor, unsigned packs)
{
	const unsigned open_packs = MIN(packs, OPEN_PACKS_MAX);
	const unsigned long needed = MAX(DESCRIPTORS_PER_PACK * open_packs, DESCRIPTORS_MIN);
	struct rlimit limit = { 0 };
	char remedy[128];

	doctor->topic = "descriptors";
	getrlimit(RLIMIT_NOFILE, &limit);
	if (limit.rlim_cur >= needed) {
		doctor_ok(doctor, "a process may open %lu files", (unsigned long)limit.rlim_cur);
		return;
	}

	if (limit.rlim_max >= needed)
		snprintf(remedy, sizeof(remedy), "run 'ulimit -n %d' before the job",
			 DESCRIPTORS_ADVISED);
	else
		snprintf(
			remedy, sizeof(remedy),
			"raise the hard limit to %d, such as with systemd's LimitNOFILE or docker's --ulimit nofile",
			DESCRIPTORS_ADVISED);
	doctor_say(
		doctor, VERDICT_WARN, remedy,
		"a process may open %lu files; with fewer than %lu, a job keeps reopening packs, and a fill has fewer connections",
		(unsigned long)limit.rlim_cur, needed);
}
