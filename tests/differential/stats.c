/* Steps that call the stat family. */
#include <sys/sysmacros.h>

#include "tests/differential/steps.h"

/* The same thing, on the 64-bit machines that Larder runs on. */
union status {
	struct stat st;
	struct stat64 st64;
};

/* What programs built before glibc 2.33 call. Newer headers do not declare these. */
#ifdef __x86_64__
#define OLD_ABI 1
#define OLD_STAT "GLIBC_2.2.5"
#define OLD_STAT_AT "GLIBC_2.4"
#else
#define OLD_ABI 0
#define OLD_STAT "GLIBC_2.17"
#define OLD_STAT_AT "GLIBC_2.17"
#endif

#define DECLARE_OLD(name, version, ...)                                                            \
	int name(int abi, __VA_ARGS__);                                                            \
	__asm__(".symver " #name ", " #name "@" version)

DECLARE_OLD(__xstat, OLD_STAT, const char *path, struct stat *out);
DECLARE_OLD(__xstat64, OLD_STAT, const char *path, struct stat64 *out);
DECLARE_OLD(__lxstat, OLD_STAT, const char *path, struct stat *out);
DECLARE_OLD(__lxstat64, OLD_STAT, const char *path, struct stat64 *out);
DECLARE_OLD(__fxstat, OLD_STAT, int fd, struct stat *out);
DECLARE_OLD(__fxstat64, OLD_STAT, int fd, struct stat64 *out);
DECLARE_OLD(__fxstatat, OLD_STAT_AT, int at, const char *path, struct stat *out, int flags);
DECLARE_OLD(__fxstatat64, OLD_STAT_AT, int at, const char *path, struct stat64 *out, int flags);

static void stat_path(void)
{
	char path[TEXT_MAX];
	union status out;

	choose_path(path, AT_FDCWD, WANT_ANY);
	if (ONE_OF(WAY(stat(path, &out.st)), WAY(stat64(path, &out.st64)),
		   WAY(__xstat(OLD_ABI, path, &out.st)), WAY(__xstat64(OLD_ABI, path, &out.st64)),
		   WAY(lstat(path, &out.st)), WAY(lstat64(path, &out.st64)),
		   WAY(__lxstat(OLD_ABI, path, &out.st)),
		   WAY(__lxstat64(OLD_ABI, path, &out.st64))) == 0)
		describe_stat(&out.st);
}

static void stat_descriptor(void)
{
	int fd = choose_fd(WANT_ANY);
	union status out;

	if (ONE_OF(WAY(fstat(fd, &out.st)), WAY(fstat64(fd, &out.st64)),
		   WAY(__fxstat(OLD_ABI, fd, &out.st)), WAY(__fxstat64(OLD_ABI, fd, &out.st64)),
		   WAY(syscall(SYS_fstat, fd, &out))) == 0)
		describe_stat(&out.st);
}

static void call_fstatat(int at, const char *path, int flags)
{
	union status out;

	if (ONE_OF(WAY(fstatat(at, path, &out.st, flags)),
		   WAY(fstatat64(at, path, &out.st64, flags)),
		   WAY(__fxstatat(OLD_ABI, at, path, &out.st, flags)),
		   WAY(__fxstatat64(OLD_ABI, at, path, &out.st64, flags)),
		   WAY(syscall(SYS_newfstatat, at, path, &out, flags))) == 0)
		describe_stat(&out.st);
}

static void call_statx(int at, const char *path, int flags)
{
	struct statx out = { 0 };

	if (ONE_OF(WAY(statx(at, path, flags, STATX_BASIC_STATS, &out)),
		   WAY(syscall(SYS_statx, at, path, flags, STATX_ALL, &out))) != 0)
		return;
	trace("  mask %#x", out.stx_mask & STATX_BASIC_STATS & ~STATX_ATIME);
	describe_stat(&(struct stat){
		.st_dev = makedev(out.stx_dev_major, out.stx_dev_minor),
		.st_ino = out.stx_ino,
		.st_mode = out.stx_mode,
		.st_nlink = out.stx_nlink,
		.st_uid = out.stx_uid,
		.st_gid = out.stx_gid,
		.st_size = out.stx_size,
		.st_blocks = out.stx_blocks,
		.st_mtim = { out.stx_mtime.tv_sec, out.stx_mtime.tv_nsec },
		.st_ctim = { out.stx_ctime.tv_sec, out.stx_ctime.tv_nsec },
	});
}

static void stat_at(void)
{
	int flags = sometimes(2, AT_SYMLINK_NOFOLLOW) | sometimes(4, AT_EMPTY_PATH) |
		    sometimes(8, AT_NO_AUTOMOUNT);
	bool empty = flags & AT_EMPTY_PATH && !one_in(4);
	int at = empty && !one_in(6) ? choose_fd(WANT_ANY) : choose_at();
	char path[TEXT_MAX] = "";

	if (!empty)
		choose_path(path, at, WANT_ANY);
	SHOW_FLAGS(flags);
	if (one_in(3))
		call_statx(at, path, flags);
	else
		call_fstatat(at, path, flags);
}

const struct step stat_steps[] = {
	{ 3, stat_path },
	{ 2, stat_descriptor },
	{ 4, stat_at },
	{ 0 },
};
