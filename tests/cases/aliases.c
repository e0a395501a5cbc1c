/* Every name under which a program can reach an operation. */
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#include "tests/cases/cases.h"

/* What fortified programs call. glibc declares these only to them. */
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __openat_2(int dir, const char *path, int flags);
int __openat64_2(int dir, const char *path, int flags);
ssize_t __read_chk(int fd, void *buffer, size_t length, size_t room);
ssize_t __pread_chk(int fd, void *buffer, size_t length, off_t offset, size_t room);
ssize_t __pread64_chk(int fd, void *buffer, size_t length, off64_t offset, size_t room);
size_t __fread_chk(void *buffer, size_t room, size_t size, size_t count, FILE *stream);
ssize_t __readlink_chk(const char *path, char *buffer, size_t length, size_t room);
ssize_t __readlinkat_chk(int dir, const char *path, char *buffer, size_t length, size_t room);
char *__realpath_chk(const char *path, char *buffer, size_t room);
char *__getcwd_chk(char *buffer, size_t length, size_t room);

#define FAR ((1L << 32) + 5)

CASE(every_alias_of_open_gives_the_file)
{
	int dir = open_directory("dir");

	CHECK(reads_whole(open(at("dir/file"), O_RDONLY), FILE_SIZE));
	CHECK(reads_whole(open64(at("dir/file"), O_RDONLY), FILE_SIZE));
	CHECK(reads_whole(__open_2(at("dir/file"), O_RDONLY), FILE_SIZE));
	CHECK(reads_whole(__open64_2(at("dir/file"), O_RDONLY), FILE_SIZE));
	CHECK(reads_whole(openat(AT_FDCWD, at("dir/file"), O_RDONLY), FILE_SIZE));
	CHECK(reads_whole(openat(dir, "file", O_RDONLY), FILE_SIZE));
	CHECK(reads_whole(openat64(dir, "file", O_RDONLY), FILE_SIZE));
	CHECK(reads_whole(__openat_2(dir, "file", O_RDONLY), FILE_SIZE));
	CHECK(reads_whole(__openat64_2(dir, "file", O_RDONLY), FILE_SIZE));
	CHECK(reads_whole(syscall(SYS_openat, dir, "file", O_RDONLY), FILE_SIZE));
}

SIZED_CASE(every_alias_of_read_continues_at_the_offset)
{
	char got[60];
	int fd = open_sample(size);

	CHECK_EQ(read(fd, got, 10), 10);
	CHECK_EQ(__read_chk(fd, got + 10, 10, 10), 10);
	CHECK_EQ(syscall(SYS_read, fd, got + 20, 10), 10);
	CHECK_EQ(readv(fd, &(struct iovec){ got + 30, 10 }, 1), 10);
	CHECK_EQ(syscall(SYS_readv, fd, &(struct iovec){ got + 40, 10 }, 1), 10);
	CHECK_EQ(preadv2(fd, &(struct iovec){ got + 50, 10 }, 1, -1, 0), 10);
	CHECK(holds(got, size, 0, sizeof(got)));
	CHECK_EQ(offset_of(fd), sizeof(got));
}

SIZED_CASE(every_alias_of_pread_leaves_the_offset_alone)
{
	char got[110];
	int fd = open_sample(size);

	CHECK_EQ(pread(fd, got, 10, 500), 10);
	CHECK_EQ(pread64(fd, got + 10, 10, 510), 10);
	CHECK_EQ(__pread_chk(fd, got + 20, 10, 520, 10), 10);
	CHECK_EQ(__pread64_chk(fd, got + 30, 10, 530, 10), 10);
	CHECK_EQ(preadv(fd, &(struct iovec){ got + 40, 10 }, 1, 540), 10);
	CHECK_EQ(preadv64(fd, &(struct iovec){ got + 50, 10 }, 1, 550), 10);
	CHECK_EQ(preadv2(fd, &(struct iovec){ got + 60, 10 }, 1, 560, 0), 10);
	CHECK_EQ(preadv64v2(fd, &(struct iovec){ got + 70, 10 }, 1, 570, 0), 10);
	CHECK_EQ(syscall(SYS_pread64, fd, got + 80, 10L, 580L), 10);
	CHECK_EQ(syscall(SYS_preadv, fd, &(struct iovec){ got + 90, 10 }, 1L, 590L, 0L), 10);
	CHECK_EQ(syscall(SYS_preadv2, fd, &(struct iovec){ got + 100, 10 }, 1L, 600L, 0L, 0L), 10);
	CHECK(holds(got, size, 500, sizeof(got)));
	CHECK_EQ(offset_of(fd), 0);
}

/* The call fills in `st` or `st64`, as the kernel's own structure is both. */
#define CHECK_STAT(call, wanted)                                                                   \
	do {                                                                                       \
		union {                                                                            \
			struct stat st;                                                            \
			struct stat64 st64;                                                        \
		} got = { 0 };                                                                     \
		CHECK((call) == 0 && same_file(got.st, wanted));                                   \
	} while (0)

SIZED_CASE(every_alias_of_stat_agrees)
{
	const char *path = sample(size), *name = strrchr(path, '/') + 1;
	int fd = open_sample(size), dir = open_directory("sizes");
	struct stat file = stat_of(path);

	CHECK_EQ(file.st_size, size);
	CHECK_EQ(file.st_mode, S_IFREG | 0644);
	CHECK(file.st_blocks * 512 >= size && file.st_blksize > 0);
	CHECK_STAT(stat64(path, &got.st64), file);
	CHECK_STAT(lstat(path, &got.st), file);
	CHECK_STAT(lstat64(path, &got.st64), file);
	CHECK_STAT(fstat(fd, &got.st), file);
	CHECK_STAT(fstat64(fd, &got.st64), file);
	CHECK_STAT(fstatat(dir, name, &got.st, 0), file);
	CHECK_STAT(fstatat64(dir, name, &got.st64, AT_SYMLINK_NOFOLLOW), file);
	CHECK_STAT(fstatat(fd, "", &got.st, AT_EMPTY_PATH), file);
	CHECK_STAT(syscall(SYS_fstat, fd, &got.st), file);
	CHECK_STAT(syscall(SYS_newfstatat, dir, name, &got.st, 0), file);
	CHECK_STAT(syscall(SYS_newfstatat, fd, "", &got.st, AT_EMPTY_PATH), file);
	CHECK_FAILS(fstatat(fd, "", &file, 0), ENOENT);
}

static bool describes(const struct statx *stx, struct stat st)
{
	return (stx->stx_mask & STATX_BASIC_STATS) == STATX_BASIC_STATS &&
	       makedev(stx->stx_dev_major, stx->stx_dev_minor) == st.st_dev &&
	       stx->stx_ino == st.st_ino && stx->stx_mode == st.st_mode &&
	       (off_t)stx->stx_size == st.st_size && stx->stx_mtime.tv_sec == st.st_mtim.tv_sec &&
	       stx->stx_mtime.tv_nsec == st.st_mtim.tv_nsec;
}

SIZED_CASE(statx_agrees_with_stat)
{
	const unsigned mask = STATX_BASIC_STATS;
	int fd = open_sample(size);
	struct statx got[5];

	MUST(statx(AT_FDCWD, sample(size), 0, mask, &got[0]));
	MUST(statx(fd, "", AT_EMPTY_PATH, mask, &got[1]));
	MUST(statx(open_directory("sizes"), text("%ld", size), AT_STATX_DONT_SYNC, mask, &got[2]));
	MUST(syscall(SYS_statx, AT_FDCWD, sample(size), AT_SYMLINK_NOFOLLOW, mask, &got[3]));
	MUST(syscall(SYS_statx, fd, "", AT_EMPTY_PATH, mask, &got[4]));
	for (size_t i = 0; i < COUNT(got); i++)
		CHECK(describes(&got[i], stat_of(sample(size))));
}

CASE(every_alias_of_access_agrees)
{
	int dir = open_directory("links");

	MUST(access(at("dir/file"), R_OK));
	MUST(access(at("odd/script"), R_OK | X_OK));
	MUST(eaccess(at("dir/file"), R_OK));
	MUST(euidaccess(at("dir"), R_OK | X_OK));
	MUST(faccessat(dir, "file", R_OK, AT_EACCESS));
	MUST(faccessat(dir, "dangling", F_OK, AT_SYMLINK_NOFOLLOW));
	MUST(syscall(SYS_faccessat, dir, "file", R_OK));
	MUST(syscall(SYS_faccessat2, dir, "dangling", F_OK, AT_SYMLINK_NOFOLLOW));
	CHECK_FAILS(access(at("dir/file"), X_OK), EACCES);
	CHECK_FAILS(access(at("dir/file"), 0100), EINVAL);
	CHECK_FAILS(faccessat(dir, "dangling", F_OK, 0), ENOENT);
}

CASE(every_alias_of_readlink_gives_the_target)
{
	int dir = open_directory("links");
	int link = MUST(openat(dir, "chain", O_PATH | O_NOFOLLOW));
	char got[32] = "";

	CHECK_EQ(readlink(at("links/chain"), got, 4), 4);
	CHECK_EQ(readlinkat(dir, "chain", got + 4, 8), 4);
	CHECK_EQ(readlinkat(link, "", got + 8, 8), 4);
	CHECK_EQ(__readlink_chk(at("links/chain"), got + 12, 8, 8), 4);
	CHECK_EQ(__readlinkat_chk(dir, "chain", got + 16, 8, 8), 4);
	CHECK_EQ(syscall(SYS_readlinkat, dir, "chain", got + 20, 8), 4);
	CHECK_EQ(readlink(at("links/chain"), got + 24, 2), 2);
	CHECK_TEXT(got, "filefilefilefilefilefilefi");
	CHECK_FAILS(readlink(at("dir/file"), got, sizeof(got)), EINVAL);
}

CASE(every_alias_of_realpath_resolves_links)
{
	char got[PATH_MAX];

	CHECK_TEXT(realpath(at("links/chain"), got), at("dir/file"));
	CHECK_TEXT(realpath(at("links/sub/.."), NULL), at("dir"));
	CHECK_TEXT(__realpath_chk(at("links/absolute"), got, sizeof(got)), at("dir/file"));
	CHECK_TEXT(canonicalize_file_name(at("links/out/note")), text("%s2/note", root));
	CHECK_NULL(realpath(at("links/dangling"), got), ENOENT);
	CHECK_NULL(realpath(at("links/loop"), got), ELOOP);
	CHECK_NULL(realpath(at("dir/file/"), got), ENOTDIR);
}

CASE(every_alias_of_getcwd_names_the_directory)
{
	char got[PATH_MAX];

	MUST(syscall(SYS_chdir, at("dir")));
	CHECK_TEXT(getcwd(got, sizeof(got)), at("dir"));
	CHECK_TEXT(getcwd(NULL, 0), at("dir"));
	CHECK_TEXT(__getcwd_chk(got, sizeof(got), sizeof(got)), at("dir"));
	CHECK_TEXT(get_current_dir_name(), at("dir"));
	CHECK_TEXT(getcwd(got, strlen(at("dir")) + 1), at("dir"));
	CHECK_NULL(getcwd(got, strlen(at("dir"))), ERANGE);
	MUST(syscall(SYS_fchdir, open_directory("empty")));
	CHECK_EQ(syscall(SYS_getcwd, got, sizeof(got)), strlen(at("empty")) + 1);
	CHECK_TEXT(got, at("empty"));
}

SIZED_CASE(every_alias_of_dup_shares_the_offset)
{
	int fd = open_sample(size);
	int copies[] = { dup(fd),
			 dup2(fd, 40),
			 dup3(fd, 41, O_CLOEXEC),
			 fcntl(fd, F_DUPFD, 42),
			 fcntl64(fd, F_DUPFD_CLOEXEC, 42),
			 syscall(SYS_dup, fd),
			 syscall(SYS_dup3, fd, 50, 0),
			 syscall(SYS_fcntl, fd, F_DUPFD, 51) };

	MUST(close(fd));
	for (long i = 0; i < (long)COUNT(copies); i++) {
		CHECK(reads(copies[i], size, i * 10, 10));
		MUST(close(copies[i]));
	}
}

SIZED_CASE(fortified_fread_gives_the_bytes)
{
	FILE *stream = MUST(fopen(sample(size), "r"));
	char got[100];

	CHECK_EQ(__fread_chk(got, sizeof(got), 10, 10, stream), 10);
	CHECK(holds(got, size, 0, sizeof(got)));
}

SIZED_CASE(an_offset_past_4_gib_keeps_its_width)
{
	int fd = open_sample(size);
	char byte;

	CHECK_EQ(lseek(fd, FAR, SEEK_SET), FAR);
	CHECK_EQ(lseek64(fd, FAR, SEEK_CUR), 2 * FAR);
	CHECK_EQ(syscall(SYS_lseek, fd, FAR, SEEK_END), size + FAR);
	CHECK_EQ(read(fd, &byte, 1), 0);
	CHECK_EQ(pread(fd, &byte, 1, FAR), 0);
	CHECK_EQ(syscall(SYS_pread64, fd, &byte, 1L, FAR), 0);
}

SIZED_CASE(a_pointer_to_fcntl_or_ioctl_keeps_its_width)
{
	struct flock lock = { .l_type = F_RDLCK, .l_start = FAR, .l_len = 1 }, other = lock;
	int fd = open_sample(size), left = 0;

	MUST(fcntl(fd, F_GETLK, &lock));
	MUST(fcntl64(MUST(creat("outside", 0600)), F_GETLK, &other));
	CHECK(lock.l_type == F_UNLCK && other.l_type == F_UNLCK);
	MUST(syscall(SYS_ioctl, fd, FIONREAD, &left));
	CHECK_EQ(left, size);
}

CASE(all_six_arguments_of_syscall_arrive)
{
	int outside = MUST(open("outside", O_RDWR | O_CREAT, 0600));
	long page = MUST(syscall(SYS_mmap, NULL, (long)PAGE, PROT_READ, MAP_PRIVATE,
				 open_sample(ALIGNED_ANYWHERE), 2 * MEMORY_PAGE));

	CHECK(holds((void *)page, ALIGNED_ANYWHERE, 2 * MEMORY_PAGE, PAGE));
	CHECK_EQ(pwrite(outside, "far", 4, 1L << 32), 4);
	page = MUST(syscall(SYS_mmap, NULL, (long)PAGE, PROT_READ, MAP_SHARED, outside, 1L << 32));
	CHECK_TEXT((char *)page, "far");
}

CASE(the_mode_of_a_new_file_outside_arrives)
{
	umask(0);
	CHECK_EQ(fstat_of(open("a", O_WRONLY | O_CREAT, 0641)).st_mode & 0777, 0641);
	CHECK_EQ(fstat_of(openat64(AT_FDCWD, "b", O_WRONLY | O_CREAT, 0642)).st_mode & 0777, 0642);
	CHECK_EQ(fstat_of(open(".", O_WRONLY | O_TMPFILE, 0643)).st_mode & 0777, 0643);
}
