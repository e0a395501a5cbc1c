/* Steps that open, resolve or enter a path. */
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "tests/differential/steps.h"

static int random_open_flags(void)
{
	return O_RDONLY | sometimes(2, O_CLOEXEC) | sometimes(8, O_NOFOLLOW) |
	       sometimes(8, O_NONBLOCK) | sometimes(14, O_PATH) | sometimes(20, O_DIRECTORY) |
	       sometimes(20, O_NOCTTY) | sometimes(30, O_NOATIME) | sometimes(30, O_APPEND);
}

static void open_path(void)
{
	enum want want = PICK(WANT_FILE, WANT_FILE, WANT_FILE, WANT_DIRECTORY, WANT_ANY);
	int flags = random_open_flags() | (want == WANT_DIRECTORY ? sometimes(2, O_DIRECTORY) : 0);
	int at = choose_at();
	char path[TEXT_MAX];

	choose_path(path, at, want);
	SHOW_FLAGS(flags);
	if (at == AT_FDCWD && !one_in(4))
		step_keep(ONE_OF(WAY(open(path, flags)), WAY(open64(path, flags))));
	else
		step_keep(ONE_OF(WAY(openat(at, path, flags)), WAY(openat64(at, path, flags)),
				 WAY(syscall(SYS_openat, at, path, flags))));
}

/* The kernel may ask for another try, if any process renames anything meanwhile. */
static long openat2_patiently(int at, const char *path, const struct open_how *how)
{
	long fd;

	do {
		errno = ERRNO_UNTOUCHED;
		fd = syscall(SYS_openat2, at, path, how, sizeof(*how));
	} while (fd < 0 && errno == EAGAIN);
	return fd;
}

static void open_with_rules(void)
{
	/* Only a read-only oracle has a mount where a mapped dataset is. */
	const int crossing = setup.mapped && !setup.writes ? 0 : RESOLVE_NO_XDEV;
	struct open_how how = { .flags = random_open_flags() };
	int at = choose_at();
	char path[TEXT_MAX];

	how.resolve = PICK(0, RESOLVE_BENEATH, RESOLVE_IN_ROOT);
	how.resolve |= sometimes(4, RESOLVE_NO_SYMLINKS);
	how.resolve |= sometimes(4, RESOLVE_NO_MAGICLINKS);
	how.resolve |= sometimes(4, crossing);
	choose_path(path, at, PICK(WANT_FILE, WANT_DIRECTORY, WANT_LINK, WANT_ANY));
	SHOW_FLAGS(how.flags);
	SHOW_FLAGS(how.resolve);
	step_keep(CALL(openat2_patiently(at, path, &how)));
}

static void reopen_through_proc(void)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", choose_fd(WANT_FILE));
	step_keep(CALL(open(path, O_RDONLY)));
}

static void check_access(void)
{
	/* Only a read-only oracle can say what a mapped dataset answers to W_OK. */
	int mode = random_below(8) & (setup.mapped && !setup.writes ? ~W_OK : ~0);
	int flags = sometimes(3, AT_EACCESS) | sometimes(3, AT_SYMLINK_NOFOLLOW);
	int at = choose_at();
	char path[TEXT_MAX];

	choose_path(path, at, WANT_ANY);
	/* Given flags, an older glibc goes by the file's mode, and overlooks a read-only mount. */
	if (!__GLIBC_PREREQ(2, 33) && setup.mapped && (mode & W_OK))
		flags = 0;
	SHOW_FLAGS(mode);
	SHOW_FLAGS(flags);
	if (at == AT_FDCWD)
		ONE_OF(WAY(access(path, mode)), WAY(library(eaccess(path, mode))),
		       WAY(library(euidaccess(path, mode))));
	else
		ONE_OF(WAY(library(faccessat(at, path, mode, flags))),
		       WAY(syscall(SYS_faccessat, at, path, mode)));
}

static void read_link(void)
{
	char path[TEXT_MAX], target[PATH_MAX];
	size_t size = one_in(4) ? random_below(12) : PATH_MAX;
	int at = choose_at();
	long length;

	choose_path(path, at, WANT_LINK);
	SHOW(size);
	if (at == AT_FDCWD)
		length = CALL(readlink(path, target, size));
	else
		length = ONE_OF(WAY(readlinkat(at, path, target, size)),
				WAY(syscall(SYS_readlinkat, at, path, target, size)));
	if (length >= 0)
		trace("  %.*s", (int)length, target);
}

static void resolve_path(void)
{
	char path[TEXT_MAX], buffer[PATH_MAX], *allocated = NULL;

	choose_path(path, AT_FDCWD, WANT_ANY);
	if (ONE_OF(WAY(non_null(realpath(path, buffer))),
		   WAY(non_null(allocated = realpath(path, NULL))),
		   WAY(non_null(allocated = canonicalize_file_name(path)))) == 0)
		trace("  %s", allocated ? allocated : buffer);
	free(allocated);
}

static void get_working_directory(void)
{
	char buffer[PATH_MAX], *allocated = NULL;
	size_t size = one_in(3) ? random_below(150) : PATH_MAX;

	SHOW(size);
	if (ONE_OF(WAY(non_null(getcwd(buffer, size))), WAY(non_null(allocated = getcwd(NULL, 0))),
		   WAY(non_null(allocated = get_current_dir_name()))) == 0)
		trace("  %s", allocated ? allocated : buffer);
	free(allocated);
}

static void change_directory(void)
{
	char path[TEXT_MAX];

	if (one_in(3)) {
		int fd = choose_fd(WANT_DIRECTORY);

		CALL(fchdir(fd));
	} else {
		choose_path(path, AT_FDCWD, WANT_DIRECTORY);
		CALL(chdir(path));
	}
	get_working_directory();
}

/* Only success is compared: free space changes, and a mapped dataset has no real file system. */
static void ask_file_system(void)
{
	char path[TEXT_MAX];
	struct statvfs vfs;
	struct statfs fs;

	choose_path(path, AT_FDCWD, WANT_ANY);
	ONE_OF(WAY(statfs(path, &fs)), WAY(library(statvfs(path, &vfs))),
	       WAY(library(pathconf(path, _PC_NAME_MAX))),
	       WAY(getxattr(path, "user.absent", NULL, 0)),
	       WAY(lgetxattr(path, "user.absent", NULL, 0)));
}

const struct step path_steps[] = {
	{ 50, open_path },	 { 1, reopen_through_proc },
	{ 10, check_access },	 { 10, read_link },
	{ 10, resolve_path },	 { 2, get_working_directory },
	{ 6, change_directory }, { 15, open_with_rules },
	{ 4, ask_file_system },	 { 0 },
};
