/*
 * The tree on which the cases run.
 *
 *	dir/     file, and sub/ with deep in it
 *	empty/
 *	lines    a little text
 *	links/   symbolic links of each kind
 *	long/    names of 255 bytes
 *	many/    more names than fit one page of the index
 *	odd/     a name that is not UTF-8, a pair of hard links, a script
 *	sizes/   files named after their sizes
 *	xxx.../  the long path
 *
 * Beside it, outside the dataset, is a directory whose name is the root's with a 2 after it.
 */
#include <stdint.h>

#include "tests/cases/cases.h"

unsigned char byte_of(long size, long offset)
{
	uint64_t mixed = ((uint64_t)size << 32 | offset) * 0x9e3779b97f4a7c15;

	return (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9 >> 56 | 1;
}

const char *long_path(void)
{
	static char path[19 * 200 + 50];

	for (size_t i = 0; i < sizeof(path) - 1; i++)
		path[i] = i % 200 == 199 ? '/' : 'x';
	return path;
}

static void make_text(const char *path, const char *content, mode_t mode)
{
	int fd = MUST(creat(path, mode));

	MUST(dprintf(fd, "%s", content));
	MUST(close(fd));
}

static void make_file(const char *path, long size)
{
	FILE *file = MUST(fopen(path, "w"));

	for (long i = 0; i < size; i++)
		putc(byte_of(size, i), file);
	MUST(fclose(file));
}

static void make_files(void)
{
	static const long sizes[] = {
		0,     1,	4095,	   4096,	  4097,	     SMALL,
		16384, ALIGNED, 5L * PAGE, 5L * PAGE + 1, 8L * PAGE, ALIGNED_ANYWHERE,
		LARGE
	};
	const char *path = long_path();

	make_file("dir/file", FILE_SIZE);
	make_file("dir/sub/deep", DEEP_SIZE);
	make_text("lines", LINES, 0644);
	make_file(NOT_UTF8, FILE_SIZE);
	make_text("odd/script", "#!/bin/sh\n", 0755);
	make_file("odd/twin", FILE_SIZE);
	MUST(link("odd/twin", "odd/other-twin"));
	for (size_t i = 0; i < COUNT(sizes); i++)
		make_file(text("sizes/%ld", sizes[i]), sizes[i]);
	for (int i = 0; i < MANY; i++)
		make_file(text("many/%d", i), i);
	for (int i = 0; i < LONG_NAMES; i++)
		make_file(text("long/%0*d", NAME_MAX, i), i);
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
		MUST(mkdir(text("%.*s", (int)(slash - path), path), 0755));
	make_file(path, FILE_SIZE);
}

static void make_links(void)
{
	const char *name = strrchr(root, '/') + 1;

	MUST(symlink("../dir/file", "links/file"));
	MUST(symlink("../dir/sub", "links/sub"));
	MUST(symlink("file", "links/chain"));
	MUST(symlink("nowhere", "links/dangling"));
	MUST(symlink("loop", "links/loop"));
	MUST(symlink(at("dir/file"), "links/absolute"));
	MUST(symlink(text("../../%s2", name), "links/out"));
	MUST(symlink(text("%s2/note", root), "links/absolute-out"));
	MUST(symlink(text("../../%s/dir/file", name), "links/out-and-back"));
}

/* Fills the working directory with a tree that is to be served at the root. */
ROLE(make_tree)
{
	static const char *const directories[] = { "dir",  "dir/sub", "empty", "links",
						   "long", "many",    "odd",   "sizes" };

	umask(022);
	for (size_t i = 0; i < COUNT(directories); i++)
		MUST(mkdir(directories[i], 0755));
	make_files();
	make_links();
	MUST(mkdir(text("%s2", root), 0755));
	make_file(text("%s2/note", root), 7);
}
