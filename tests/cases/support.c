/* The helpers that cases share. */
#include <linux/openat2.h>
#include <stdarg.h>
#include <sys/wait.h>

#include "tests/cases/cases.h"

#define TEXT_MAX (2L * PATH_MAX)

char *text(const char *format, ...)
{
	static _Thread_local char buffers[16][TEXT_MAX];
	static _Thread_local unsigned turn;
	char *buffer = buffers[turn++ % COUNT(buffers)];
	va_list args;

	va_start(args, format);
	CHECK(vsnprintf(buffer, TEXT_MAX, format, args) < TEXT_MAX);
	va_end(args);
	return buffer;
}

char *at(const char *name)
{
	return text("%s/%s", root, name);
}

char *beside(const char *name)
{
	return text("%.*s/%s", (int)(strrchr(root, '/') - root), root, name);
}

char *sample(long size)
{
	return text("%s/sizes/%ld", root, size);
}

int open_sample(long size)
{
	return MUST(open(sample(size), O_RDONLY));
}

int open_directory(const char *name)
{
	return MUST(open(at(name), O_RDONLY | O_DIRECTORY));
}

struct stat stat_of(const char *path)
{
	struct stat st;

	if (stat(path, &st) != 0)
		case_fail(HERE, "stat '%s': %m", path);
	return st;
}

struct stat fstat_of(int fd)
{
	struct stat st;

	MUST(fstat(fd, &st));
	return st;
}

long offset_of(int fd)
{
	return MUST(lseek(fd, 0, SEEK_CUR));
}

char *target_of(const char *path)
{
	char target[PATH_MAX];
	int length = MUST(readlink(path, target, sizeof(target)));

	return text("%.*s", length, target);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(a, b);
}

char *names_in(DIR *dir)
{
	char names[32][NAME_MAX + 1], *joined = text("%s", "");
	size_t count = 0;

	CHECK(dir);
	for (const struct dirent *entry; (entry = readdir(dir));) {
		CHECK(count < COUNT(names));
		snprintf(names[count++], sizeof(names[0]), "%s", entry->d_name);
	}
	MUST(closedir(dir));
	qsort(names, count, sizeof(names[0]), by_name);
	for (size_t i = 0; i < count; i++)
		sprintf(strchr(joined, '\0'), "%s%s", i ? " " : "", names[i]);
	return joined;
}

int exit_status(pid_t child)
{
	int status;

	CHECK(child > 0);
	MUST(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)));
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

char *output_of(const char *command)
{
	FILE *stream = MUST(popen(command, "r"));
	char output[PATH_MAX];
	int length = fread(output, 1, sizeof(output), stream);

	CHECK_EQ(pclose(stream), 0);
	return text("%.*s", length, output);
}

int open_with_rules(int dir, const char *path, unsigned long flags, unsigned long rules)
{
	const struct open_how how = { flags, flags & O_CREAT ? 0644 : 0, rules };
	int fd;

	do
		fd = syscall(SYS_openat2, dir, path, &how, sizeof(how));
	while (fd < 0 && errno == EAGAIN);
	return fd;
}

bool holds(const void *data, long size, long offset, long length)
{
	const unsigned char *bytes = data;

	for (long i = 0; i < length; i++)
		if (bytes[i] != byte_of(size, offset + i))
			return false;
	return true;
}

bool reads(int fd, long size, long offset, long length)
{
	char buffer[2 * PAGE];

	while (length > 0) {
		long step = length < (long)sizeof(buffer) ? length : (long)sizeof(buffer);

		if (read(fd, buffer, step) != step || !holds(buffer, size, offset, step))
			return false;
		offset += step;
		length -= step;
	}
	return true;
}

bool reads_whole(int fd, long size)
{
	char extra;

	return fd >= 0 && reads(fd, size, 0, size) && read(fd, &extra, 1) == 0 && close(fd) == 0;
}

bool same_file(struct stat a, struct stat b)
{
	return a.st_dev == b.st_dev && a.st_ino == b.st_ino && a.st_mode == b.st_mode &&
	       a.st_nlink == b.st_nlink && a.st_uid == b.st_uid && a.st_gid == b.st_gid &&
	       a.st_size == b.st_size && a.st_mtim.tv_sec == b.st_mtim.tv_sec &&
	       a.st_mtim.tv_nsec == b.st_mtim.tv_nsec;
}
