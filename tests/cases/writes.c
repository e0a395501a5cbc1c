/*
 * Each way to change a tree. With CASES_READ_ONLY set, each must be refused with EROFS.
 * These run on a small tree of their own, which test_shim_writes.py makes and then inspects.
 */
#include <linux/fs.h>
#include <linux/openat2.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <utime.h>

#include "tests/cases/cases.h"

/* `call` fails with -1. */
#define WRITE_CASE(name, call)                                                                     \
	CASE(name)                                                                                 \
	{                                                                                          \
		if (getenv("CASES_READ_ONLY"))                                                     \
			CHECK_FAILS(call, EROFS);                                                  \
		else                                                                               \
			MUST(call);                                                                \
	}

static const struct timespec precise_times[] = { { 1000, 1 }, { 2000, 2 } };
static const struct timeval times[] = { { 1000, 1 }, { 2000, 2 } };

static int put(int fd)
{
	return fd < 0 || write(fd, "new", 3) != 3 ? -1 : close(fd);
}

static int print(FILE *stream)
{
	return !stream || fputs("new", stream) < 0 ? -1 : fclose(stream);
}

static int reading(const char *name)
{
	return MUST(open(at(name), O_RDONLY));
}

/* The name, after a change into the root. */
static const char *from_inside(const char *name)
{
	MUST(chdir(root));
	return name;
}

static const char *through_link(const char *name)
{
	MUST(symlink(root, "inward"));
	return text("inward/%s", name);
}

static const char *through_proc(int fd)
{
	return text("/proc/self/fd/%d", fd);
}

static const char *new_outside(void)
{
	MUST(put(creat("outside", 0644)));
	return "outside";
}

static int put_by_mapping(int fd)
{
	if (fd < 0)
		return -1;
	memset(MUST(mmap(NULL, 3, PROT_WRITE, MAP_SHARED, fd, 0)), 'x', 3);
	return close(fd);
}

static int name_temporary(int fd, const char *path)
{
	return fd < 0 ? -1 : linkat(AT_FDCWD, through_proc(fd), AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

static int spawn_with_output(const char *path)
{
	posix_spawn_file_actions_t actions;
	pid_t child;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, path, O_WRONLY | O_APPEND, 0);
	errno = posix_spawnp(&child, "echo", &actions, NULL, (char *[]){ "echo", NULL }, environ);
	return errno || exit_status(child) != 0 ? -1 : 0;
}

static int bind_to(const char *name, bool by_syscall)
{
	struct sockaddr_un address = { AF_UNIX };
	int fd = MUST(socket(AF_UNIX, SOCK_STREAM, 0));

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", name);
	if (by_syscall)
		return syscall(SYS_bind, fd, &address, sizeof(address));
	return bind(fd, (struct sockaddr *)&address, sizeof(address));
}

/* A rename or a link between file systems is refused before either is found to be read-only. */
static int across(int result)
{
	if (result < 0 && errno == EXDEV)
		errno = EROFS;
	return result;
}

static long recent(long number)
{
	NEEDS_CALL(number);
	return number;
}

static int set_attribute_at(int dir, const char *name, int flags)
{
	const struct attribute_value value = { "b", 1 };

	return syscall(recent(NR_SETXATTRAT), dir, name, flags, "user.a", &value, sizeof(value));
}

static int set_and_remove_attribute(int dir, const char *name)
{
	set_attribute_at(dir, name, 0);
	return syscall(NR_REMOVEXATTRAT, dir, name, 0L, "user.a");
}

static int leave_out_of_dumps(const char *path)
{
	const unsigned long attributes[3] = { FS_XFLAG_NODUMP };

	return syscall(recent(NR_FILE_SETATTR), AT_FDCWD, path, attributes, sizeof(attributes), 0L);
}

/* The calls that only some processors have. */
#ifdef SYS_utime
#define OLD_UTIME(path) syscall(SYS_utime, path, &(struct utimbuf){ 1000, 2000 })
#define OLD_FUTIMESAT(dir, name) syscall(SYS_futimesat, dir, name, times)
#else
#define OLD_UTIME(path) utime(path, &(struct utimbuf){ 1000, 2000 })
#define OLD_FUTIMESAT(dir, name) futimesat(dir, name, times)
#endif

/* clang-format off */
WRITE_CASE(create, put(open(at("new"), O_WRONLY | O_CREAT | O_EXCL, 0644)))
WRITE_CASE(create_by_creat, put(creat(at("dir/new"), 0644)))
WRITE_CASE(create_by_openat, put(openat(reading("dir"), "new", O_RDWR | O_CREAT, 0644)))
WRITE_CASE(create_by_openat2, put(open_with_rules(reading("dir"), "/new", O_WRONLY | O_CREAT, RESOLVE_IN_ROOT)))
WRITE_CASE(create_for_reading, open(at("new"), O_RDONLY | O_CREAT, 0644))
WRITE_CASE(create_by_fopen, print(fopen(at("new"), "wx")))
WRITE_CASE(create_by_mkstemp, put(mkstemp(at("newXXXXXX"))))
WRITE_CASE(create_by_mkostemps, put(mkostemps(at("newXXXXXX.tmp"), 4, O_CLOEXEC)))
WRITE_CASE(create_unnamed, name_temporary(open(root, O_TMPFILE | O_RDWR, 0644), at("new")))
WRITE_CASE(create_from_inside, put(creat(from_inside("new"), 0644)))
WRITE_CASE(create_through_a_dangling_link, put(creat(at("dangling"), 0644)))
WRITE_CASE(create_through_a_link_from_outside, put(creat(through_link("new"), 0644)))

WRITE_CASE(overwrite, put(open(at("file"), O_WRONLY)))
WRITE_CASE(overwrite_by_creat64, put(creat64(at("file"), 0644)))
WRITE_CASE(overwrite_by_syscall, put(syscall(SYS_openat, AT_FDCWD, at("file"), O_RDWR)))
WRITE_CASE(overwrite_by_openat2, put(open_with_rules(reading(""), "link", O_WRONLY, RESOLVE_BENEATH)))
WRITE_CASE(overwrite_by_fopen, print(fopen(at("file"), "r+")))
WRITE_CASE(overwrite_by_freopen, print(freopen(at("file"), "w", stdout)))
WRITE_CASE(overwrite_by_mapping, put_by_mapping(open(at("file"), O_RDWR)))
WRITE_CASE(overwrite_one_of_two_hard_links, put(open(at("twin"), O_WRONLY)))
WRITE_CASE(overwrite_through_a_link, put(open(at("link"), O_WRONLY)))
WRITE_CASE(overwrite_through_a_link_from_outside, put(open(through_link("file"), O_WRONLY)))
WRITE_CASE(overwrite_through_proc, put(open(through_proc(reading("file")), O_WRONLY)))
WRITE_CASE(overwrite_large_through_proc, put(open(through_proc(reading("large")), O_WRONLY)))
WRITE_CASE(append, put(open(at("file"), O_WRONLY | O_APPEND)))
WRITE_CASE(append_by_fopen, print(fopen64(at("file"), "a")))
WRITE_CASE(append_by_spawn_action, spawn_with_output(at("file")))

WRITE_CASE(truncate_by_path, truncate(at("file"), 2))
WRITE_CASE(truncate_large, truncate64(at("large"), 2))
WRITE_CASE(truncate_on_opening_to_read, open(at("file"), O_RDONLY | O_TRUNC))

WRITE_CASE(rename_a_file, rename(at("file"), at("dir/new")))
WRITE_CASE(rename_over_a_file, renameat(reading("dir"), "inner", AT_FDCWD, at("file")))
WRITE_CASE(rename_a_directory, rename(at("dir"), at("new")))
WRITE_CASE(rename_over_a_directory, rename(at("dir"), at("empty")))
WRITE_CASE(rename_to_exchange, renameat2(AT_FDCWD, at("dir"), AT_FDCWD, at("file"), RENAME_EXCHANGE))
WRITE_CASE(rename_by_syscall, syscall(SYS_renameat2, AT_FDCWD, at("file"), AT_FDCWD, at("new"), 0))
WRITE_CASE(rename_inward, across(rename(new_outside(), at("file"))))
WRITE_CASE(rename_outward, across(rename(at("dir"), "outside")))

WRITE_CASE(unlink_a_file, unlink(at("file")))
WRITE_CASE(unlink_a_link, unlink(at("link")))
WRITE_CASE(unlink_one_of_two_hard_links, unlink(at("twin")))
WRITE_CASE(unlink_by_unlinkat, unlinkat(reading("dir"), "inner", 0))
WRITE_CASE(unlink_by_remove, remove(from_inside("file")))
WRITE_CASE(unlink_by_syscall, syscall(SYS_unlinkat, AT_FDCWD, at("file"), 0))
WRITE_CASE(unlink_through_a_link_from_outside, unlink(through_link("file")))
WRITE_CASE(remove_a_directory, rmdir(at("empty")))
WRITE_CASE(remove_a_directory_by_remove, remove(at("empty/")))

WRITE_CASE(make_a_directory, mkdir(at("dir/new"), 0755))
WRITE_CASE(make_a_directory_by_mkdirat, mkdirat(reading("dir"), "new/", 0755))
WRITE_CASE(make_a_directory_by_mkdtemp, mkdtemp(at("newXXXXXX")) ? 0 : -1)
WRITE_CASE(make_a_symbolic_link, symlink("file", at("new")))
WRITE_CASE(make_a_symbolic_link_by_symlinkat, symlinkat("inner", reading("dir"), "new"))
WRITE_CASE(make_a_hard_link, link(at("file"), at("new")))
WRITE_CASE(make_a_hard_link_outside, across(link(at("file"), "outside")))
WRITE_CASE(make_a_fifo, mkfifo(at("new"), 0644))
WRITE_CASE(make_a_node, mknodat(reading("dir"), "new", S_IFREG | 0644, 0))
WRITE_CASE(make_a_socket, bind_to(from_inside("new"), false))
WRITE_CASE(make_a_socket_by_syscall, bind_to(from_inside("new"), true))

WRITE_CASE(chmod_a_file, chmod(at("file"), 0600))
WRITE_CASE(chmod_the_root, chmod(root, 0750))
WRITE_CASE(chmod_by_fchmodat, fchmodat(reading("dir"), "inner", 0600, 0))
WRITE_CASE(chmod_by_fchmodat2, syscall(recent(NR_FCHMODAT2), reading("dir"), "inner", 0600, 0))
WRITE_CASE(chmod_by_empty_path, syscall(recent(NR_FCHMODAT2), reading("file"), "", 0600, AT_EMPTY_PATH))
WRITE_CASE(chmod_by_lchmod, lchmod(at("file"), 0600))
WRITE_CASE(chmod_by_descriptor, fchmod(reading("file"), 0600))
WRITE_CASE(chmod_large_by_descriptor, fchmod(reading("large"), 0600))
WRITE_CASE(chmod_a_directory_by_descriptor, fchmod(reading("dir"), 0700))
WRITE_CASE(chown_a_file, chown(at("file"), getuid(), -1))
WRITE_CASE(chown_a_link, lchown(at("link"), getuid(), -1))
WRITE_CASE(chown_by_descriptor, fchown(reading("file"), getuid(), -1))
WRITE_CASE(chown_by_empty_path, fchownat(reading("file"), "", getuid(), -1, AT_EMPTY_PATH))
WRITE_CASE(set_times_by_utime, utime(at("file"), &(struct utimbuf){ 1000, 2000 }))
WRITE_CASE(set_times_by_the_old_utime, OLD_UTIME(at("file")))
WRITE_CASE(set_times_by_the_old_futimesat, OLD_FUTIMESAT(reading("dir"), "inner"))
WRITE_CASE(set_times_by_utimes, utimes(at("link"), times))
WRITE_CASE(set_times_by_lutimes, lutimes(at("link"), times))
WRITE_CASE(set_times_by_futimes, futimes(reading("file"), times))
WRITE_CASE(set_times_by_futimesat, futimesat(reading("dir"), "inner", times))
WRITE_CASE(set_times_by_futimens, futimens(reading("file"), precise_times))
WRITE_CASE(set_times_by_utimensat, utimensat(AT_FDCWD, at("dir"), precise_times, 0))
WRITE_CASE(set_an_attribute, setxattr(at("file"), "user.a", "b", 1, 0))
WRITE_CASE(set_an_attribute_by_descriptor, fsetxattr(reading("file"), "user.a", "b", 1, 0))
WRITE_CASE(set_an_attribute_by_setxattrat, set_attribute_at(reading("dir"), "inner", 0))
WRITE_CASE(set_an_attribute_by_no_path, set_attribute_at(reading("file"), NULL, AT_EMPTY_PATH))
WRITE_CASE(remove_an_attribute_by_removexattrat, set_and_remove_attribute(reading("dir"), "inner"))
WRITE_CASE(set_a_flag_by_file_setattr, leave_out_of_dumps(at("file")))
/* clang-format on */
