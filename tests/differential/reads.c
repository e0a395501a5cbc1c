/* Steps that get at a file's bytes through a descriptor. */
#include <err.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include "tests/differential/steps.h"

#define BLOCK 4096

static _Alignas(BLOCK) char buffer[LENGTH_MAX];

/* At the end of a listing, ext4's offset is so large that a read fails on that instead. */
static int choose_to_read(void)
{
	int fd = choose_fd(WANT_FILE);

	if (step_is_directory(fd))
		CALL(lseek(fd, 0, SEEK_SET));
	return fd;
}

static void read_plain(void)
{
	int fd = choose_to_read();
	size_t length = random_length();

	SHOW(length);
	trace_bytes(buffer, ONE_OF(WAY(read(fd, buffer, length)), WAY(read(fd, buffer, length)),
				   WAY(syscall(SYS_read, fd, buffer, length))));
}

static void read_at_offset(void)
{
	int fd = choose_fd(WANT_FILE);
	size_t length = random_length();
	off_t offset = random_offset();

	SHOW(length);
	SHOW(offset);
	trace_bytes(buffer, ONE_OF(WAY(pread(fd, buffer, length, offset)),
				   WAY(pread64(fd, buffer, length, offset)),
				   WAY(syscall(SYS_pread64, fd, buffer, length, offset))));
}

static void read_scattered(void)
{
	int fd = choose_to_read(), count = random_below(5);
	off_t offset = random_offset();
	struct iovec parts[4];
	char *next = buffer;

	for (int i = 0; i < count; next += parts[i++].iov_len) {
		parts[i] = (struct iovec){ next, random_length() / COUNT_OF(parts) };
		SHOW(parts[i].iov_len);
	}
	SHOW(offset);
	/* The emulator lacks preadv2, and checks nothing in a read of no bytes. */
	if (setup.emulated) {
		if (next > buffer)
			trace_bytes(buffer, ONE_OF(WAY(readv(fd, parts, count)),
						   WAY(preadv(fd, parts, count, offset))));
		return;
	}
	trace_bytes(buffer,
		    ONE_OF(WAY(readv(fd, parts, count)), WAY(preadv(fd, parts, count, offset)),
			   WAY(preadv64(fd, parts, count, offset)),
			   WAY(preadv2(fd, parts, count, offset, 0)),
			   WAY(preadv64v2(fd, parts, count, -1, 0))));
}

static void read_direct(void)
{
	size_t length = BLOCK * (1 + random_below(8));
	off_t offset = BLOCK * random_below(5);
	char path[TEXT_MAX];
	struct stat st;

	choose_path(path, AT_FDCWD, WANT_FILE);
	if (CALL(stat(path, &st)) != 0 || !S_ISREG(st.st_mode))
		return;

	int fd = CALL(open(path, O_RDONLY | O_DIRECT));

	SHOW(length);
	SHOW(offset);
	trace_bytes(buffer, CALL(pread(fd, buffer, length, offset)));
	CALL(close(fd));
}

static void seek(void)
{
	int fd = choose_fd(WANT_FILE), whence = PICK(SEEK_SET, SEEK_SET, SEEK_CUR, SEEK_END);
	off_t offset = random_offset() * (whence == SEEK_SET ? 1 : PICK(-1, -1, 0, 1));
	int unread = 0;

	if (step_is_directory(fd))
		return;
	/* Where a written file has holes is up to the file system. */
	if (one_in(6) && !tree_changes())
		whence = PICK(SEEK_DATA, SEEK_HOLE, SEEK_HOLE + 1);
	SHOW(offset);
	SHOW(whence);
	ONE_OF(WAY(lseek(fd, offset, whence)), WAY(lseek64(fd, offset, whence)),
	       WAY(syscall(SYS_lseek, fd, offset, whence)));
	if (one_in(6) && CALL(ioctl(fd, FIONREAD, &unread)) == 0)
		SHOW(unread);
}

/* `length` ends within the file's last page, since touching the next one raises SIGBUS. */
static void use_mapping(char *bytes, size_t length)
{
	trace_bytes(bytes, length);
	if (length == 0 || one_in(2) || CALL(mprotect(bytes, length, PROT_READ | PROT_WRITE)) != 0)
		return;
	bytes[0] ^= 1;
	trace_bytes(bytes, length);
	CALL(madvise(bytes, length, MADV_DONTNEED));
	trace_bytes(bytes, length);
}

static void map(void)
{
	int fd = choose_fd(WANT_FILE), flags = PICK(MAP_PRIVATE, MAP_SHARED);
	int protection = PROT_READ | sometimes(3, PROT_WRITE);
	long page = sysconf(_SC_PAGESIZE), length = random_length();
	off_t offset = one_in(20) ? 1 : page * PICK(0, 0, 0, 1, 3, 4, 1024);
	char *bytes = MAP_FAILED;
	struct stat st;

	/* The emulator makes large pages of small ones, and faults past a file's last small one. */
	if (setup.emulated && page > BLOCK)
		return;
	SHOW(length);
	SHOW(protection);
	SHOW(flags);
	SHOW(offset);
	ONE_OF(WAY((bytes = mmap(NULL, length, protection, flags, fd, offset)) != MAP_FAILED),
	       WAY((bytes = mmap64(NULL, length, protection, flags, fd, offset)) != MAP_FAILED));
	if (bytes == MAP_FAILED || CALL(fstat(fd, &st)) != 0)
		return;
	if (one_in(6))
		CALL(close(fd));
	use_mapping(bytes, MAX(0, roundup(MIN(length, st.st_size - offset), page)));
	CALL(munmap(bytes, length));
}

static ssize_t raw_copy_file_range(int in, off_t *from, int out, off_t *to, size_t length,
				   unsigned flags)
{
	return syscall(SYS_copy_file_range, in, from, out, to, length, flags);
}

/* XFS shares whole blocks between the files, and may leave the rest to the next call. */
static long copy_all(typeof(raw_copy_file_range) *copy, int fd, off_t *from, int sink,
		     size_t length)
{
	long done = copy(fd, from, sink, NULL, length, 0);

	for (long more = done; more > 0 && (size_t)done < length; done += more)
		if ((more = copy(fd, from, sink, NULL, length - done, 0)) < 0)
			return more;
	return done;
}

static void copy_to_file(void)
{
	int fd = choose_to_read(), sink = CALL(open(setup.sink, O_RDWR));
	size_t length = random_length();
	off_t offset = random_offset(), *from = one_in(2) ? &offset : NULL;

	if (sink < 0)
		err(2, "cannot open '%s'", setup.sink);
	SHOW(length);
	SHOW(from ? offset : -1);
	if (fd != sink) {
		long copied = ONE_OF(WAY(copy_all(copy_file_range, fd, from, sink, length)),
				     WAY(copy_all(raw_copy_file_range, fd, from, sink, length)),
				     WAY(sendfile(sink, fd, from, length)),
				     WAY(sendfile64(sink, fd, from, length)));

		SHOW(offset);
		CALL(lseek(sink, 0, SEEK_CUR));
		trace_bytes(buffer, pread(sink, buffer, MAX(copied, 0), 0));
	}
	CALL(close(sink));
}

/* The pipe may get a number that a file of the dataset has just given up. */
static void copy_to_pipe(void)
{
	int fd = choose_to_read(), ends[2];
	size_t length = random_below(BLOCK);
	off_t offset = random_offset(), *from = one_in(2) ? &offset : NULL;

	if (CALL(pipe2(ends, O_NONBLOCK)) != 0)
		return;
	SHOW(ends[0]);
	SHOW(ends[1]);
	SHOW(length);
	SHOW(from ? offset : -1);
	ONE_OF(WAY(splice(fd, from, ends[1], NULL, length, 0)),
	       WAY(sendfile(ends[1], fd, from, length)));
	SHOW(offset);
	trace_bytes(buffer, CALL(read(ends[0], buffer, sizeof(buffer))));
	CALL(close(ends[0]));
	CALL(close(ends[1]));
}

const struct step read_steps[] = {
	{ 24, read_plain },  { 16, read_at_offset }, { 10, read_scattered },
	{ 1, read_direct },  { 20, seek },	     { 10, map },
	{ 5, copy_to_file }, { 2, copy_to_pipe },    { 0 },
};
