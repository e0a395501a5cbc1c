/* The entry points of programs built against an older glibc, and the older system calls. */
#include "tests/cases/cases.h"

#ifdef __x86_64__
#include <ftw.h>
#include <glob.h>
#include <poll.h>
#include <spawn.h>
#include <stddef.h>

/* Declares old_NAME, bound to that version of NAME. */
#define OLD(name, version, type, ...)                                                              \
	type old_##name(__VA_ARGS__);                                                              \
	__asm__(".symver old_" #name ", " #name "@GLIBC_" version)

OLD(__xstat, "2.2.5", int, int, const char *, struct stat *);
OLD(__xstat64, "2.2.5", int, int, const char *, struct stat *);
OLD(__lxstat, "2.2.5", int, int, const char *, struct stat *);
OLD(__lxstat64, "2.2.5", int, int, const char *, struct stat *);
OLD(__fxstat, "2.2.5", int, int, int, struct stat *);
OLD(__fxstat64, "2.2.5", int, int, int, struct stat *);
OLD(__fxstatat, "2.4", int, int, int, const char *, struct stat *, int);
OLD(__fxstatat64, "2.4", int, int, int, const char *, struct stat *, int);
OLD(realpath, "2.2.5", char *, const char *, char *);
OLD(glob, "2.2.5", int, const char *, int, void *, glob_t *);
OLD(nftw, "2.2.5", int, const char *, __nftw_func_t, int, int);
OLD(posix_spawn, "2.2.5", int, pid_t *, const char *, const posix_spawn_file_actions_t *, void *,
    char *const *, char *const *);

#define STAT_VERSION 1

SIZED_CASE(the_old_stat_functions_agree_with_stat)
{
	int fd = open_sample(size), dir = open_directory("sizes");
	struct stat got[8];

	MUST(old___xstat(STAT_VERSION, sample(size), &got[0]));
	MUST(old___xstat64(STAT_VERSION, sample(size), &got[1]));
	MUST(old___lxstat(STAT_VERSION, sample(size), &got[2]));
	MUST(old___lxstat64(STAT_VERSION, sample(size), &got[3]));
	MUST(old___fxstat(STAT_VERSION, fd, &got[4]));
	MUST(old___fxstat64(STAT_VERSION, fd, &got[5]));
	MUST(old___fxstatat(STAT_VERSION, dir, text("%ld", size), &got[6], 0));
	MUST(old___fxstatat64(STAT_VERSION, fd, "", &got[7], AT_EMPTY_PATH));
	for (size_t i = 0; i < COUNT(got); i++)
		CHECK(same_file(got[i], stat_of(sample(size))));
}

CASE(the_old_lstat_functions_stop_at_a_link)
{
	struct stat st;

	CHECK(old___lxstat(STAT_VERSION, at("links/file"), &st) == 0 && S_ISLNK(st.st_mode));
	CHECK(old___lxstat64(STAT_VERSION, at("links/file"), &st) == 0 && S_ISLNK(st.st_mode));
	CHECK(old___xstat(STAT_VERSION, at("links/file"), &st) == 0 && S_ISREG(st.st_mode));
}

CASE(the_old_realpath_resolves_links)
{
	char got[PATH_MAX];

	CHECK_TEXT(old_realpath(at("links/chain"), got), at("dir/file"));
}

CASE(the_old_glob_finds_names)
{
	glob_t found;

	CHECK_EQ(old_glob(at("dir/*/d*"), 0, NULL, &found), 0);
	CHECK_EQ(found.gl_pathc, 1);
	CHECK_TEXT(found.gl_pathv[0], at("dir/sub/deep"));
}

static int stop_at_deep(const char *path, const struct stat *st, int type, struct FTW *place)
{
	return type == FTW_F && strcmp(path + place->base, "deep") == 0 ? st->st_size : 0;
}

CASE(the_old_nftw_walks_the_tree)
{
	CHECK_EQ(old_nftw(at("dir"), stop_at_deep, 4, FTW_PHYS), DEEP_SIZE);
}

CASE(the_old_posix_spawn_still_runs_a_script_without_an_interpreter_line)
{
	int script = MUST(creat("script", 0700));
	posix_spawn_file_actions_t actions;
	pid_t child;

	MUST(dprintf(script, "read -r line && test \"$line\" = 'first line'\n"));
	MUST(close(script));
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, at("lines"), O_RDONLY, 0);
	CHECK_EQ(old_posix_spawn(&child, "./script", &actions, NULL, (char *[]){ "script", NULL },
				 environ),
		 0);
	CHECK_EQ(exit_status(child), 0);
}

CASE(the_system_calls_that_take_no_directory_reach_the_tree)
{
	int fd = MUST(syscall(SYS_open, at("dir/file"), O_RDONLY));
	char target[8];
	struct stat st;

	CHECK(reads_whole(syscall(SYS_dup2, fd, 40), FILE_SIZE));
	CHECK(syscall(SYS_stat, at("links/file"), &st) == 0 && same_file(st, fstat_of(fd)));
	CHECK(syscall(SYS_lstat, at("links/file"), &st) == 0 && S_ISLNK(st.st_mode));
	MUST(syscall(SYS_access, at("dir/file"), R_OK));
	CHECK_EQ(syscall(SYS_readlink, at("links/chain"), target, sizeof(target)), 4);
}

CASE(the_old_getdents_lists_a_directory)
{
	const size_t name_at = offsetof(struct dirent64, d_type); /* the type is the last byte */
	_Alignas(struct dirent64) char buffer[1024];
	const long total =
		MUST(syscall(SYS_getdents, open_directory("dir"), buffer, sizeof(buffer)));
	int names = 0;

	for (long start = 0, end; start < total; start = end, names++) {
		const char *name = buffer + start + name_at;

		end = start + ((struct dirent64 *)(buffer + start))->d_reclen;
		CHECK_EQ(buffer[end - 1], IFTODT(stat_of(text("%s/dir/%s", root, name)).st_mode));
	}
	CHECK_EQ(names, 4);
}

SIZED_CASE(the_old_poll_and_select_find_a_file_ready)
{
	struct pollfd polled = { open_sample(size), POLLIN };
	int selected = open_sample(size);
	fd_set set;

	CHECK_EQ(syscall(SYS_poll, &polled, 1L, 0L), 1);
	CHECK_EQ(polled.revents, POLLIN);
	FD_ZERO(&set);
	FD_SET(selected, &set);
	CHECK_EQ(syscall(SYS_select, selected + 1L, &set, NULL, NULL, &(struct timeval){ 0 }), 1);
}
#endif
