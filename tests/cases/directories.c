/* Listing one directory, by stream and by descriptor. */
#include "tests/cases/cases.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* readdir_r */

#define DIR_NAMES ". .. file sub"

static long count_rest(DIR *dir)
{
	long count = 0;

	while (readdir(dir))
		count++;
	return count;
}

CASE(a_listing_has_every_name_once)
{
	DIR *dir = MUST(opendir(at("many")));
	int seen[MANY] = { 0 };

	errno = EDOM;
	for (const struct dirent64 *entry; (entry = readdir64(dir));)
		if (entry->d_name[0] != '.')
			seen[strtol(entry->d_name, NULL, 10)]++;
	CHECK_EQ(errno, EDOM);
	for (int i = 0; i < MANY; i++)
		CHECK_EQ(seen[i], 1);
	CHECK_TEXT(names_in(opendir(at("dir"))), DIR_NAMES);
	CHECK_TEXT(names_in(opendir(at("empty"))), ". ..");
}

CASE(a_listing_agrees_with_lstat_on_type_and_inode)
{
	static const char *const directories[] = { "dir", "dir/sub", "links", "odd", "sizes" };

	for (size_t i = 0; i < COUNT(directories); i++) {
		DIR *dir = MUST(opendir(at(directories[i])));
		struct stat st;

		for (const struct dirent *entry; (entry = readdir(dir));) {
			MUST(fstatat(dirfd(dir), entry->d_name, &st, AT_SYMLINK_NOFOLLOW));
			CHECK_EQ(entry->d_type, IFTODT(st.st_mode));
			CHECK_EQ(entry->d_ino, st.st_ino);
		}
		MUST(closedir(dir));
	}
}

CASE(only_hard_links_share_an_inode)
{
	ino_t inodes[MANY];

	for (int i = 0; i < MANY; i++) {
		inodes[i] = stat_of(at(text("many/%d", i))).st_ino;
		for (int earlier = 0; earlier < i; earlier++)
			CHECK(inodes[earlier] != inodes[i]);
	}
	CHECK(same_file(stat_of(at("odd/twin")), stat_of(at("odd/other-twin"))));
}

CASE(a_stream_returns_to_a_position_and_to_its_start)
{
	DIR *dir = MUST(opendir(at("many")));
	long position;
	char *name;

	for (int i = 0; i < MANY / 2; i++)
		MUST(readdir(dir));
	position = telldir(dir);
	name = text("%s", MUST(readdir(dir))->d_name);
	CHECK_EQ(count_rest(dir), MANY / 2 + 1);
	seekdir(dir, position);
	CHECK_TEXT(MUST(readdir(dir))->d_name, name);
	rewinddir(dir);
	CHECK_EQ(count_rest(dir), MANY + 2);
}

CASE(the_reentrant_readdir_fills_the_callers_entry)
{
	DIR *dir = MUST(opendir(at("long")));
	struct dirent64 entry64, *result64;
	struct dirent entry, *result;

	for (int i = 0; i < (LONG_NAMES + 2) / 2; i++) {
		CHECK(readdir_r(dir, &entry, &result) == 0 && result == &entry);
		CHECK(readdir64_r(dir, &entry64, &result64) == 0 && result64 == &entry64);
		MUST(faccessat(dirfd(dir), entry.d_name, F_OK, 0));
		MUST(faccessat(dirfd(dir), entry64.d_name, F_OK, 0));
	}
	CHECK(readdir_r(dir, &entry, &result) == 0 && !result);
}

CASE(streams_inside_and_outside_the_tree_can_be_mixed)
{
	DIR *inside = opendir(at("dir")), *outside = opendir(text("%s2", root));

	CHECK_TEXT(names_in(outside), ". .. note");
	CHECK_TEXT(names_in(inside), DIR_NAMES);
}

CASE(fdopendir_takes_over_a_descriptor_however_it_was_opened)
{
	int plain = MUST(open(at("dir"), O_RDONLY));
	DIR *dir = MUST(fdopendir(plain));

	CHECK_EQ(dirfd(dir), plain);
	CHECK_TEXT(names_in(dir), DIR_NAMES);
	CHECK_FAILS(fcntl(plain, F_GETFD), EBADF);
	CHECK_TEXT(names_in(fdopendir(dup(open_directory("dir")))), DIR_NAMES);
	CHECK_TEXT(names_in(fdopendir(openat(open(at("dir"), O_PATH), ".", O_RDONLY))), DIR_NAMES);
	CHECK_NULL(fdopendir(open_sample(SMALL)), ENOTDIR);
}

CASE(a_directory_cannot_be_read_nor_a_file_listed)
{
	char buffer[512];

	CHECK_FAILS(read(open_directory("dir"), buffer, sizeof(buffer)), EISDIR);
	CHECK_FAILS(getdents64(open_sample(SMALL), buffer, sizeof(buffer)), ENOTDIR);
	CHECK_FAILS(getdents64(open(at("dir"), O_PATH), buffer, sizeof(buffer)), EBADF);
	CHECK_NULL(opendir(at("dir/file")), ENOTDIR);
	CHECK_NULL(opendir(at("missing")), ENOENT);
}

/* Counts the entries from here on, through a buffer with room for just one of the longest. */
static long count_entries(int fd)
{
	_Alignas(struct dirent64) char buffer[sizeof(struct dirent64)];
	long count = 0;

	for (long got; (got = MUST(getdents64(fd, buffer, sizeof(buffer))));) {
		for (long used = 0; used < got; count++) {
			const struct dirent64 *entry = (void *)(buffer + used);

			CHECK(entry->d_reclen % 8 == 0 && used + entry->d_reclen <= got);
			MUST(faccessat(fd, entry->d_name, F_OK, 0));
			used += entry->d_reclen;
		}
	}
	return count;
}

CASE(getdents_lists_the_longest_names_through_a_tiny_buffer)
{
	int fd = open_directory("long");
	char buffer[16];

	CHECK_FAILS(getdents64(fd, buffer, sizeof(buffer)), EINVAL);
	CHECK_EQ(count_entries(fd), LONG_NAMES + 2);
	CHECK_EQ(lseek(fd, 0, SEEK_SET), 0);
	CHECK_EQ(count_entries(dup(fd)), LONG_NAMES + 2);
	CHECK_EQ(count_entries(fd), 0);
}

CASE(a_listing_resumes_at_the_offset_in_an_entry)
{
	int fd = open_directory("many");
	struct dirent64 first[4];

	CHECK(syscall(SYS_getdents64, fd, first, sizeof(first)) > 0);
	MUST(lseek(fd, first[0].d_off, SEEK_SET));
	CHECK_EQ(count_entries(fd), MANY + 1);
}

CASE(a_forked_child_finishes_a_listing)
{
	DIR *dir = MUST(opendir(at("many")));
	pid_t child;

	for (int i = 0; i < 10; i++)
		MUST(readdir(dir));
	child = MUST(fork());
	if (child == 0) {
		CHECK_EQ(count_rest(dir), MANY + 2 - 10);
		CHECK(reads_whole(openat(dirfd(dir), "77", O_RDONLY), 77));
		_exit(0);
	}
	CHECK_EQ(exit_status(child), 0);
	rewinddir(dir);
	CHECK_EQ(count_rest(dir), MANY + 2);
}
