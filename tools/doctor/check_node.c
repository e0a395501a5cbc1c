/* Checks what the node offers: its disks, io_uring and descriptors. */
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
#include "tools/util/text.h"
#include "tools/util/volume.h"

/* The shim keeps packs open in a quarter of a job's descriptors, and at most so many. */
#define OPEN_PACKS_MAX 512
#define DESCRIPTORS_PER_PACK 4
#define DESCRIPTORS_MIN 1024

struct mount {
	char point[PATH_MAX], type[64];
	const char *unsafe_option; /* or NULL */
};

/* Of those on the way to a path, the last to be mounted covers the others. */
static struct mount mount_of(const char *path)
{
	static const char *const unsafe[] = { "nobarrier", "barrier=0", "barrier=none", "volatile",
					      "fsync=volatile" };
	FILE *table = setmntent("/proc/self/mounts", "re");
	struct mount found = { "/", "an unknown file system" };

	for (const struct mntent *entry; table && (entry = getmntent(table));) {
		/* The root need not come first, and covers nothing. */
		if (strcmp(entry->mnt_dir, "/") == 0 ? found.point[1]
						     : !cs_path_within(path, entry->mnt_dir))
			continue;
		found = (struct mount){ 0 };
		snprintf(found.point, sizeof(found.point), "%s", entry->mnt_dir);
		snprintf(found.type, sizeof(found.type), "%s", entry->mnt_type);
		for (size_t i = 0; i < sizeof(unsafe) / sizeof(*unsafe); i++)
			if (hasmntopt(entry, unsafe[i]))
				found.unsafe_option = unsafe[i];
	}
	if (table)
		endmntent(table);
	return found;
}

static void check_kind(struct doctor *doctor, const char *dir, const char *nearest,
		       const struct statfs *fs)
{
	const char *elsewhere = "set LARDER_CACHE to a directory on the node's own NVMe";
	const struct mount mount = mount_of(nearest);

	doctor->topic = "disk";
	if (fs->f_type == TMPFS_MAGIC || fs->f_type == RAMFS_MAGIC)
		doctor_say(doctor, VERDICT_WARN, elsewhere,
			   "'%s' is on %s, so it takes memory from the job", dir, mount.type);
	else if (!volume_is_local(fs->f_type))
		doctor_say(doctor, VERDICT_FAIL, elsewhere,
			   "'%s' is on %s, which is not known to be a local disk", dir, mount.type);
	else
		doctor_ok(doctor, "'%s' is on a local disk (%s)", dir, mount.type);

	doctor->topic = "barriers";
	if (mount.unsafe_option)
		doctor_say(
			doctor, VERDICT_FAIL,
			"mount it without that option; until then, run 'larder verify --repair' after each crash",
			"'%s' is mounted with %s, so a power cut can leave wrong bytes in the cache",
			mount.point, mount.unsafe_option);
	else
		doctor_ok(doctor, "no option of '%s' turns write barriers off", mount.point);
}

static void check_space(struct doctor *doctor, const char *dir, const char *nearest,
			const struct statfs *fs, struct cs_min_free floor)
{
	const struct short_text free_text = text_size((double)fs->f_bavail * (double)fs->f_frsize);
	int64_t above = 0;

	doctor->topic = "space";
	if (access(nearest, W_OK) != 0)
		doctor_say(doctor, VERDICT_WARN,
			   "to fill, name a directory of your own with --cache or LARDER_CACHE",
			   "cannot write to '%s': %s; jobs can read it, but nothing is added",
			   nearest, cs_strerror(-errno));
	else if (cs_min_free_headroom(nearest, floor, &above) == 0 && above <= 0)
		doctor_say(
			doctor, VERDICT_WARN,
			"free some with 'larder gc --idle 7d' or 'larder evict', or lower --min-free",
			"'%s' has %s free, which is no more than --min-free, so nothing is added",
			dir, free_text.text);
	else
		doctor_ok(doctor, "'%s' has %s free", dir, free_text.text);
}

void doctor_check_drive(struct doctor *doctor, const char *dir, struct cs_min_free floor)
{
	char nearest[CS_CACHE_PATH_MAX];
	struct statfs fs = { 0 };

	/* A cache that has not been made yet will be on the disk of the directory above it. */
	stpcpy(nearest, dir);
	while (statfs(nearest, &fs) != 0 && nearest[1]) {
		char *slash = strrchr(nearest, '/');

		slash[slash == nearest] = '\0';
	}
	check_kind(doctor, dir, nearest, &fs);
	check_space(doctor, dir, nearest, &fs, floor);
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
			"io_uring is not to be had (%s), so fills and checks are slower; jobs do not need it",
			cs_strerror(rc));
}

void doctor_check_descriptors(struct doctor *doctor, unsigned packs)
{
	const unsigned open_packs = MIN(packs, OPEN_PACKS_MAX);
	const unsigned long wanted = MAX(DESCRIPTORS_PER_PACK * open_packs, DESCRIPTORS_MIN);
	struct rlimit limit = { 0 };
	char remedy[128];

	doctor->topic = "descriptors";
	getrlimit(RLIMIT_NOFILE, &limit);
	snprintf(
		remedy, sizeof(remedy),
		limit.rlim_max >= wanted
			? "run 'ulimit -n %d' before the job"
			: "have the hard limit raised to %d, as by LimitNOFILE or docker's --ulimit nofile",
		DESCRIPTORS_PER_PACK * OPEN_PACKS_MAX);
	if (limit.rlim_cur >= wanted)
		doctor_ok(doctor, "a process may open %lu files", (unsigned long)limit.rlim_cur);
	else
		doctor_say(
			doctor, VERDICT_WARN, remedy,
			"a process may open %lu files; with fewer than %lu, a job keeps reopening packs, and a fill has fewer connections",
			(unsigned long)limit.rlim_cur, wanted);
}
