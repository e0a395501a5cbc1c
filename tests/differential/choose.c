#include "tests/differential/choose.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/differential/setup.h"

#define TRIES 12

struct request {
	int at;
	enum want want;
};

static void append(char path[TEXT_MAX], const char *text)
{
	size_t length = strlen(path);

	snprintf(path + length, TEXT_MAX - length, "%s", text);
}

static bool resolve(char real[TEXT_MAX], int at, const char *path, int flags)
{
	int fd = openat(at, path, O_PATH | flags);
	char link[32];

	if (fd < 0)
		return false;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);

	ssize_t length = readlink(link, real, TEXT_MAX - 1);

	close(fd);
	if (length < 0)
		abort();
	real[length] = '\0';
	return true;
}

static bool escapes(int at, const char *path, int flags)
{
	size_t length = strlen(setup.world);
	char real[TEXT_MAX];

	return resolve(real, at, path, flags) &&
	       (strncmp(real, setup.world, length) != 0 || real[length] != '/');
}

/* This is what keeps random writes away from the rest of the machine. */
static bool is_confined(const char *path, const struct request *request)
{
	char copy[TEXT_MAX];

	if (escapes(request->at, path, 0) || escapes(request->at, path, O_NOFOLLOW))
		return false;
	if (request->want != WANT_OLD_NAME && request->want != WANT_NEW_NAME)
		return true;
	snprintf(copy, sizeof(copy), "%s", path);
	return !escapes(request->at, dirname(copy), 0);
}

static bool suits(int at, const char *path, enum want want)
{
	bool follow = want == WANT_FILE || want == WANT_DIRECTORY;
	struct stat st;

	if (fstatat(at, path, &st, AT_EMPTY_PATH | (follow ? 0 : AT_SYMLINK_NOFOLLOW)) != 0)
		return want == WANT_NEW_NAME && errno == ENOENT;
	switch (want) {
	case WANT_FILE:
		return S_ISREG(st.st_mode);
	case WANT_WRITABLE:
		return (fcntl(at, F_GETFL) & O_ACCMODE) != O_RDONLY;
	case WANT_DIRECTORY:
		return S_ISDIR(st.st_mode);
	case WANT_LINK:
		return S_ISLNK(st.st_mode);
	default:
		return want != WANT_NEW_NAME;
	}
}

static int is_name(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static void append_unlisted_name(char path[TEXT_MAX])
{
	char name[NAME_MAX + 2] = { 0 };

	if (one_in(8))
		append(path, memset(name, 'n', PICK(NAME_MAX, NAME_MAX + 1)));
	else
		append(path, PICK_TEXT("new", "other", "labels.cache", ".tmp", "\xff new"));
}

static void append_listed_name(char path[TEXT_MAX], int at, const char *directory)
{
	struct dirent **entries = NULL;
	int count = scandirat(at, directory, &entries, is_name, alphasort);

	if (count > 0)
		append(path, entries[random_below(count)]->d_name);
	else
		append_unlisted_name(path);
	while (count > 0)
		free(entries[--count]);
	free(entries);
}

static void append_component(char path[TEXT_MAX], const struct request *request)
{
	const char *directory = *path ? path : ".";
	bool below_world = !escapes(request->at, directory, 0);

	if (one_in(12))
		append(path, ".");
	else if (below_world && one_in(7))
		append(path, "..");
	else if (below_world && one_in(request->want == WANT_NEW_NAME ? 3 : 25))
		append_unlisted_name(path);
	else
		append_listed_name(path, request->at, directory);
}

static void append_separator(char path[TEXT_MAX])
{
	size_t padded = one_in(300) ? PICK(3700, 4000, PATH_MAX - 6, PATH_MAX) : 0;

	append(path, one_in(15) ? "//" : "/");
	while (strlen(path) < padded)
		append(path, "./");
}

/* Walks down the tree at random, with detours, and now and then on through a file. */
static void wander(char path[TEXT_MAX], const struct request *request)
{
	*path = '\0';
	if (one_in(100))
		return;
	if (one_in(3))
		snprintf(path, TEXT_MAX, "%s/%s", setup.world, one_in(4) ? "" : "data/");
	for (;;) {
		append_component(path, request);
		if (one_in(suits(request->at, path, WANT_DIRECTORY) ? 4 : 1) && !one_in(30))
			break;
		append_separator(path);
	}
	if (one_in(20))
		append_separator(path);
}

static void find_path(char path[TEXT_MAX], const void *arg)
{
	const struct request *request = arg;
	int tries = one_in(5) ? 0 : TRIES;

	do
		wander(path, request);
	while (!is_confined(path, request) ||
	       (tries-- > 0 && (!*path || !suits(request->at, path, request->want))));
}

void choose_path(char path[TEXT_MAX], int at, enum want want)
{
	trace_choice("path", path, find_path, &(struct request){ at, want });
}

int choose_number(void)
{
	int number = 2 + random_below(FD_LIMIT - 2);

	return number == 2 ? 0 : number;
}

static void find_fd(char answer[TEXT_MAX], const void *want)
{
	int fd = choose_number();

	for (int tries = one_in(12) ? 0 : FD_LIMIT; tries > 0; tries--)
		if (!suits(fd, "", *(const enum want *)want))
			fd = choose_number();
	snprintf(answer, TEXT_MAX, "%d", fd);
}

static int choose_named_fd(const char *name, enum want want)
{
	char answer[TEXT_MAX];

	trace_choice(name, answer, find_fd, &want);
	return strtol(answer, NULL, 10);
}

int choose_fd(enum want want)
{
	return choose_named_fd("fd", want);
}

int choose_at(void)
{
	return one_in(2) ? AT_FDCWD : choose_named_fd("at", WANT_DIRECTORY);
}
