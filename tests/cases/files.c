/* What can be done with an open file, beyond read and seek. */
#include <aio.h>
#include <linux/fs.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include "tests/cases/cases.h"

CASE(files_of_every_small_size_end_where_they_should)
{
	for (int i = 0; i < MANY; i++)
		CHECK(reads_whole(open(at(text("many/%d", i)), O_RDONLY), i));
}

SIZED_CASE(a_vectored_read_stops_at_the_end)
{
	char got[64] = "";
	struct iovec parts[] = { { got, 10 }, { NULL, 0 }, { got + 10, 20 }, { got + 30, 20 } };
	int fd = open_sample(size);

	MUST(lseek(fd, -25, SEEK_END));
	CHECK_EQ(readv(fd, parts, COUNT(parts)), 25);
	CHECK(holds(got, size, size - 25, 25) && got[25] == 0 && got[30] == 0);
	CHECK_EQ(readv(fd, parts, COUNT(parts)), 0);
	CHECK_EQ(preadv2(fd, parts, COUNT(parts), size - 3, 0), 3);
}

SIZED_CASE(bad_arguments_get_the_errors_of_the_kernel)
{
	void *forbidden = MUST(mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	int fd = open_sample(size);
	char byte;

	CHECK_FAILS(pread(fd, &byte, 1, -1), EINVAL);
	CHECK_FAILS(lseek(fd, -1, SEEK_SET), EINVAL);
	CHECK_FAILS(lseek(fd, 0, 99), EINVAL);
	CHECK_FAILS(read(fd, forbidden, 1), EFAULT);
	CHECK_FAILS(syscall(SYS_readv, fd, &(struct iovec){ &byte, 1 }, -1L), EINVAL);
	CHECK_EQ(offset_of(fd), 0);
}

SIZED_CASE(a_descriptor_for_reading_refuses_to_write)
{
	int fd = open_sample(size);

	CHECK_FAILS(write(fd, "x", 1), EBADF);
	CHECK_FAILS(pwrite(fd, "x", 1, 0), EBADF);
	CHECK_FAILS(writev(fd, &(struct iovec){ "x", 1 }, 1), EBADF);
	CHECK_FAILS(ftruncate(fd, 0), EINVAL);
	CHECK_FAILS(fallocate(fd, 0, 0, 1), EBADF);
	MUST(fsync(fd));
	MUST(fdatasync(fd));
	CHECK(reads_whole(fd, size));
}

SIZED_CASE(a_file_is_all_data_with_a_hole_at_its_end)
{
	int fd = open_sample(size);

	CHECK_EQ(lseek(fd, 10, SEEK_HOLE), size);
	CHECK_EQ(lseek(fd, 10, SEEK_DATA), 10);
	CHECK_FAILS(lseek(fd, size, SEEK_DATA), ENXIO);
	CHECK_FAILS(lseek(fd, size, SEEK_HOLE), ENXIO);
	CHECK(reads(fd, size, 10, 10));
}

SIZED_CASE(ioctl_answers_as_for_a_file)
{
	int fd = open_sample(size), left;

	CHECK(reads(fd, size, 0, 10));
	CHECK(ioctl(fd, FIONREAD, &left) == 0 && left == size - 10);
	CHECK(ioctl(fd, FIOCLEX) == 0 && fcntl(fd, F_GETFD) == FD_CLOEXEC);
	CHECK(ioctl(fd, FIONCLEX) == 0 && fcntl(fd, F_GETFD) == 0);
	CHECK(ioctl(fd, FIONBIO, &(int){ 1 }) == 0 && fcntl(fd, F_GETFL) & O_NONBLOCK);
	CHECK_FAILS(ioctl(fd, TIOCGWINSZ, &(struct winsize){ 0 }), ENOTTY);
	CHECK(!isatty(fd) && errno == ENOTTY);
}

SIZED_CASE(status_flags_are_shared_and_descriptor_flags_are_not)
{
	const int mask = O_ACCMODE | O_PATH | O_NONBLOCK | O_APPEND;
	int fd = MUST(open(sample(size), O_RDONLY | O_CLOEXEC | O_NONBLOCK)), copy = MUST(dup(fd));

	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	CHECK_EQ(fcntl(copy, F_GETFD), 0);
	CHECK_EQ(fcntl(copy, F_GETFL) & mask, O_RDONLY | O_NONBLOCK);
	MUST(fcntl(copy, F_SETFL, O_RDWR | O_APPEND));
	CHECK_EQ(fcntl(fd, F_GETFL) & mask, O_RDONLY | O_APPEND);
}

SIZED_CASE(a_file_is_always_ready_to_read)
{
	struct pollfd wanted = { open_sample(size), POLLIN };
	fd_set set;

	CHECK_EQ(poll(&wanted, 1, 0), 1);
	CHECK_EQ(wanted.revents, POLLIN);
	FD_ZERO(&set);
	FD_SET(wanted.fd, &set);
	CHECK_EQ(select(wanted.fd + 1, &set, NULL, NULL, &(struct timeval){ 0 }), 1);
}

SIZED_CASE(advice_is_accepted)
{
	int fd = open_sample(size);

	CHECK_EQ(posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL), 0);
	CHECK_EQ(posix_fadvise64(fd, 0, size, POSIX_FADV_WILLNEED), 0);
	CHECK_EQ(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
	CHECK_EQ(posix_fadvise(fd, 0, 0, 99), EINVAL);
	MUST(readahead(fd, 0, size));
	CHECK(reads_whole(fd, size));
}

SIZED_CASE(flock_excludes_other_opens_of_that_file_alone)
{
	int first = open_sample(size), second = open_sample(size), copy = MUST(dup(first));

	MUST(flock(first, LOCK_SH));
	MUST(flock(second, LOCK_SH | LOCK_NB));
	MUST(flock(second, LOCK_UN));
	MUST(flock(copy, LOCK_EX | LOCK_NB));
	MUST(flock(open_sample(4097), LOCK_EX | LOCK_NB));
	MUST(close(first));
	CHECK_FAILS(flock(second, LOCK_SH | LOCK_NB), EWOULDBLOCK);
	MUST(close(copy));
	MUST(flock(second, LOCK_EX | LOCK_NB));
	CHECK(reads_whole(second, size));
}

SIZED_CASE(flock_holds_between_processes)
{
	int fd = open_sample(size);
	pid_t child;

	MUST(flock(fd, LOCK_EX));
	child = MUST(fork());
	if (child == 0) {
		CHECK_FAILS(flock(open_sample(size), LOCK_SH | LOCK_NB), EWOULDBLOCK);
		MUST(flock(fd, LOCK_UN));
		_exit(0);
	}
	CHECK_EQ(exit_status(child), 0);
	MUST(flock(open_sample(size), LOCK_EX | LOCK_NB));
}

SIZED_CASE(a_record_lock_can_be_for_reading_only)
{
	int fd = open_sample(size);

	MUST(fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_RDLCK }));
	MUST(fcntl(fd, F_SETLKW, &(struct flock){ .l_type = F_UNLCK }));
	MUST(fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK, .l_len = 10 }));
	CHECK_FAILS(fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK }), EBADF);
	MUST(lockf(fd, F_TEST, 0));
	CHECK(reads_whole(fd, size));
}

SIZED_CASE(the_file_system_is_the_same_by_path_and_by_descriptor)
{
	int fd = open_sample(size);
	struct statfs by_path, by_fd;
	struct statvfs portable;

	MUST(statfs(sample(size), &by_path));
	MUST(fstatfs(fd, &by_fd));
	CHECK_EQ(by_fd.f_type, by_path.f_type);
	CHECK(syscall(SYS_fstatfs, fd, &by_fd) == 0 && by_fd.f_type == by_path.f_type);
	CHECK(syscall(SYS_statfs, root, &by_fd) == 0 && by_fd.f_type == by_path.f_type);
	CHECK(statvfs(root, &portable) == 0 && portable.f_namemax == NAME_MAX);
	CHECK(fstatvfs(fd, &portable) == 0 && portable.f_blocks > 0);
	MUST(statfs64(root, &(struct statfs64){ 0 }));
	MUST(fstatfs64(fd, &(struct statfs64){ 0 }));
	MUST(statvfs64(root, &(struct statvfs64){ 0 }));
	MUST(fstatvfs64(fd, &(struct statvfs64){ 0 }));
	CHECK_FAILS(statfs(at("missing"), &by_path), ENOENT);
}

CASE(pathconf_gives_the_limits)
{
	CHECK_EQ(pathconf(at("dir"), _PC_NAME_MAX), NAME_MAX);
	CHECK_EQ(pathconf(at("dir"), _PC_PATH_MAX), PATH_MAX);
	CHECK_EQ(fpathconf(open_sample(SMALL), _PC_NAME_MAX), NAME_MAX);
	CHECK_FAILS(pathconf(at("missing"), _PC_NAME_MAX), ENOENT);
}

/* A security module may give every file a label. */
static bool lists_no_user_attribute(const char *names, ssize_t length)
{
	return length >= 0 && !memmem(names, length, "user.", strlen("user."));
}

SIZED_CASE(a_file_has_no_extended_attributes)
{
	int fd = open_sample(size);
	char got[256];

	CHECK(lists_no_user_attribute(got, listxattr(sample(size), got, sizeof(got))));
	CHECK(lists_no_user_attribute(got, llistxattr(at("links/dangling"), got, sizeof(got))));
	CHECK(lists_no_user_attribute(got, flistxattr(fd, got, sizeof(got))));
	CHECK_FAILS(getxattr(sample(size), "user.a", got, sizeof(got)), ENODATA);
	CHECK_FAILS(lgetxattr(sample(size), "user.a", got, sizeof(got)), ENODATA);
	CHECK_FAILS(fgetxattr(fd, "user.a", got, sizeof(got)), ENODATA);
	CHECK_FAILS(getxattr(at("missing"), "user.a", got, sizeof(got)), ENOENT);
}

SIZED_CASE(splice_stops_at_the_end_of_the_file)
{
	int fd = open_sample(size), ends[2];
	loff_t offset = size - 10;

	MUST(pipe(ends));
	CHECK_EQ(splice(fd, NULL, ends[1], NULL, 100, 0), 100);
	CHECK_EQ(splice(fd, &offset, ends[1], NULL, 100, 0), 10);
	CHECK_EQ(splice(fd, &offset, ends[1], NULL, 100, 0), 0);
	CHECK(reads(ends[0], size, 0, 100) && reads(ends[0], size, size - 10, 10));
	CHECK_EQ(offset_of(fd), 100);
}

SIZED_CASE(sendfile_stops_at_the_end_of_the_file)
{
	int fd = open_sample(size), out = MUST(creat("copy", 0600));
	off_t offset = 200;

	CHECK_EQ(sendfile(out, fd, NULL, 100), 100);
	CHECK_EQ(syscall(SYS_sendfile, out, fd, NULL, 100L), 100);
	CHECK_EQ(sendfile64(out, fd, &offset, 1 << 30), size - 200);
	CHECK_EQ(sendfile(out, fd, &offset, 1 << 30), 0);
	CHECK_EQ(offset_of(fd), 200);
	CHECK(reads_whole(open("copy", O_RDONLY), size));
}

SIZED_CASE(copy_file_range_stops_at_the_end_of_the_file)
{
	int fd = open_sample(size), out = MUST(creat("copy", 0600));
	loff_t from = 200, to = 200;

	CHECK_EQ(copy_file_range(fd, NULL, out, NULL, 100, 0), 100);
	CHECK_EQ(syscall(SYS_copy_file_range, fd, NULL, out, NULL, 100L, 0L), 100);
	while (MUST(copy_file_range(fd, &from, out, &to, 1 << 30, 0)) > 0)
		continue;
	CHECK(from == size && to == size && offset_of(fd) == 200);
	CHECK(reads_whole(open("copy", O_RDONLY), size));
}

SIZED_CASE(a_clone_is_exact_or_refused_in_a_way_that_cp_expects)
{
	if (ioctl(MUST(creat("copy", 0600)), FICLONE, open_sample(size)) == 0)
		CHECK(reads_whole(open("copy", O_RDONLY), size));
	else
		CHECK(errno == EOPNOTSUPP || errno == EXDEV || errno == EINVAL);
}

static long aio_result(struct aiocb *request)
{
	while (aio_error(request) == EINPROGRESS)
		aio_suspend((const struct aiocb *[]){ request }, 1, NULL);
	return aio_return(request);
}

SIZED_CASE(aio_read_gives_the_bytes)
{
	char got[100];
	struct aiocb request = { .aio_fildes = open_sample(size),
				 .aio_buf = got,
				 .aio_nbytes = sizeof(got),
				 .aio_offset = size - 60 };

	MUST(aio_read(&request));
	CHECK_EQ(aio_result(&request), 60);
	CHECK(holds(got, size, size - 60, 60));
}

SIZED_CASE(lio_listio_gives_the_bytes)
{
	char got[100];
	struct aiocb request = { .aio_fildes = open_sample(size),
				 .aio_lio_opcode = LIO_READ,
				 .aio_buf = got,
				 .aio_nbytes = sizeof(got) };

	MUST(lio_listio(LIO_WAIT, (struct aiocb *[]){ NULL, &request }, 2, NULL));
	CHECK_EQ(aio_result(&request), sizeof(got));
	CHECK(holds(got, size, 0, sizeof(got)));
}

SIZED_CASE(direct_reads_give_the_bytes_and_a_short_last_block)
{
	static _Alignas(PAGE) char block[PAGE];
	int fd = MUST(open(sample(size), O_RDONLY | O_DIRECT));
	long offset = 0;

	CHECK(fcntl(fd, F_GETFL) & O_DIRECT);
	for (long got; offset < size; offset += got) {
		got = MUST(read(fd, block, PAGE));
		CHECK(got > 0 && holds(block, size, offset, got));
	}
	CHECK_EQ(offset, size);
}

SIZED_CASE(a_path_descriptor_names_a_file_and_cannot_read_it)
{
	int fd = MUST(open(sample(size), O_PATH));
	char byte;

	CHECK(same_file(fstat_of(fd), stat_of(sample(size))));
	CHECK(fcntl(fd, F_GETFL) & O_PATH);
	CHECK_FAILS(read(fd, &byte, 1), EBADF);
	CHECK_FAILS(lseek(fd, 0, SEEK_SET), EBADF);
	CHECK_FAILS(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0), EBADF);
}
