/* Steps that list one directory. */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "tests/differential/steps.h"

#define RECORD_MAX 280 /* bytes that getdents64 needs for the longest name */

static void add_entry(struct listing *listing, dev_t dev, const struct dirent64 *entry)
{
	struct stat st = { .st_dev = dev, .st_ino = entry->d_ino };

	/* As at a mount point, the ".." of a mapped dataset's root is on another device. */
	if (setup.mapped && strcmp(entry->d_name, "..") == 0)
		st.st_ino = 0;
	listing_add(listing, &st, "%s, type %d", entry->d_name, entry->d_type);
}

static dev_t device_of(int at, const char *path)
{
	struct stat st;

	return fstatat(at, path, &st, AT_EMPTY_PATH) == 0 ? st.st_dev : 0;
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
static const struct dirent64 *next_entry(DIR *dir, int way)
{
	static struct dirent64 storage;
	struct dirent64 *entry = NULL;

	if (way == 0)
		return (const struct dirent64 *)readdir(dir);
	if (way == 1)
		return readdir64(dir);
	return readdir64_r(dir, &storage, &entry) == 0 ? entry : NULL;
}
#pragma GCC diagnostic pop

/* Reads to the end. Now and then it looks ahead and seeks back, which must lose nothing. */
static void read_stream(DIR *dir)
{
	int way = random_below(3), detour = one_in(3) ? random_below(8) : -1;
	dev_t dev = device_of(dirfd(dir), "");
	struct listing listing = { 0 };
	const struct dirent64 *entry;

	SHOW(detour);
	trace_call(way == 0 ? "readdir(dir)" : way == 1 ? "readdir64(dir)" : "readdir64_r(dir)");
	while ((entry = next_entry(dir, way))) {
		add_entry(&listing, dev, entry);
		if (detour-- == 0) {
			long place = telldir(dir);

			next_entry(dir, way);
			next_entry(dir, way);
			seekdir(dir, place);
			errno = ERRNO_UNTOUCHED;
		}
	}
	trace_result(0);
	listing_trace(&listing);
}

static DIR *open_stream(void)
{
	char path[TEXT_MAX];
	DIR *dir = NULL;

	if (one_in(2)) {
		choose_path(path, AT_FDCWD, WANT_DIRECTORY);
		CALL(non_null(dir = opendir(path)));
		return dir;
	}

	int fd = choose_fd(WANT_DIRECTORY);

	/* What a stream at the end makes of later writes is unspecified. */
	if (tree_changes() || one_in(2))
		CALL(lseek(fd, 0, SEEK_SET));
	CALL(non_null(dir = fdopendir(fd)));
	return dir;
}

static void list_by_stream(void)
{
	DIR *dir = open_stream();

	if (!dir)
		return;

	int fd = CALL(dirfd(dir));

	CALL(fcntl(fd, F_GETFD));
	read_stream(dir);
	while (one_in(3)) {
		step_take(setup.writes ? write_steps : stat_steps);
		CALL((rewinddir(dir), library(0)));
		read_stream(dir);
	}
	CALL(closedir(dir));
}

static void list_by_getdents(void)
{
	static _Alignas(struct dirent64) char buffer[8192];
	size_t size = PICK(RECORD_MAX, RECORD_MAX + 7, 1024, sizeof(buffer));
	int fd = choose_fd(WANT_DIRECTORY);
	bool raw = one_in(2);
	dev_t dev = device_of(fd, "");
	struct listing listing = { 0 };
	long length;

	if (tree_changes() || !one_in(4))
		CALL(lseek(fd, 0, SEEK_SET));
	if (one_in(10))
		CALL(getdents64(fd, buffer, 8));
	SHOW(size);
	trace_call(raw ? "syscall(SYS_getdents64, fd, ...)" : "getdents64(fd, ...)");
	do {
		length = raw ? syscall(SYS_getdents64, fd, buffer, size)
			     : getdents64(fd, buffer, size);
		for (long at = 0; at < length;) {
			const struct dirent64 *entry = (const void *)(buffer + at);

			add_entry(&listing, dev, entry);
			at += entry->d_reclen;
		}
	} while (length > 0);
	trace_result(length);
	listing_trace(&listing);
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static void list_by_scandir(void)
{
	union {
		struct dirent **plain;
		struct dirent64 **wide;
	} list = { NULL };
	int at = choose_at(), count;
	struct listing listing = { 0 };
	char path[TEXT_MAX];

	choose_path(path, at, WANT_DIRECTORY);
	if (at == AT_FDCWD)
		count = ONE_OF(WAY(library(scandir(path, &list.plain, is_visible, alphasort))),
			       WAY(library(scandir64(path, &list.wide, NULL, alphasort64))));
	else
		count = ONE_OF(
			WAY(library(scandirat(at, path, &list.plain, is_visible, alphasort))),
			WAY(library(scandirat64(at, path, &list.wide, NULL, alphasort64))));

	dev_t dev = device_of(at, path);

	for (int i = 0; i < count; i++) {
		add_entry(&listing, dev, list.wide[i]);
		listing_add(&listing, NULL, "%s, number %d", list.wide[i]->d_name, i);
		free(list.wide[i]);
	}
	free(list.wide);
	listing_trace(&listing);
}

const struct step directory_steps[] = {
	{ 3, list_by_stream },
	{ 2, list_by_getdents },
	{ 1, list_by_scandir },
	{ 0 },
};
