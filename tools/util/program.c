#include "tools/util/program.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define INTERPRETERS_MAX 4

static bool search_path(char out[PATH_MAX], const char *name)
{
	const char *dirs = getenv("PATH");
	struct stat st;

	if (strchr(name, '/'))
		return snprintf(out, PATH_MAX, "%s", name) < PATH_MAX;
	for (dirs = dirs ? dirs : "/bin:/usr/bin";; dirs++) {
		int length = (int)strcspn(dirs, ":");

		if (snprintf(out, PATH_MAX, "%.*s%s%s", length, dirs, length ? "/" : "", name) <
			    PATH_MAX &&
		    access(out, X_OK) == 0 && stat(out, &st) == 0 && S_ISREG(st.st_mode))
			return true;
		dirs += length;
		if (*dirs == '\0')
			return false;
	}
}

static const char *privilege_obstacle(const char *path, const struct stat *st)
{
	if ((st->st_mode & S_ISUID) && st->st_uid != getuid())
		return "is setuid";
	if ((st->st_mode & S_ISGID) && (st->st_mode & S_IXGRP) && st->st_gid != getgid())
		return "is setgid";
	if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
		return "has file capabilities";
	return NULL;
}

static bool is_go_note(int fd, const Elf64_Phdr *segment)
{
	struct {
		Elf64_Nhdr head;
		char owner[4];
	} note;

	return segment->p_type == PT_NOTE &&
	       pread(fd, &note, sizeof(note), (off_t)segment->p_offset) == sizeof(note) &&
	       memcmp(note.owner, "Go\0", sizeof(note.owner)) == 0;
}

static const char *elf_obstacle(int fd, const Elf64_Ehdr *elf)
{
	bool dynamic = false, go = false;

	if (elf->e_ident[EI_CLASS] != ELFCLASS64)
		return "is a 32-bit program";
	for (unsigned i = 0; i < elf->e_phnum; i++) {
		Elf64_Phdr segment;

		if (pread(fd, &segment, sizeof(segment),
			  (off_t)(elf->e_phoff + i * sizeof(segment))) != sizeof(segment))
			return NULL;
		dynamic |= segment.p_type == PT_INTERP;
		go |= is_go_note(fd, &segment);
	}
	if (!dynamic)
		return "is statically linked";
	return go ? "is a Go program, which makes its own system calls" : NULL;
}

static const char *file_obstacle(const char *path, int interpreters_left)
{
	union {
		Elf64_Ehdr elf;
		char line[256];
	} start = { .line = "" };
	const char *obstacle = NULL;
	struct stat st;
	int fd;

	if (stat(path, &st) != 0 || !S_ISREG(st.st_mode))
		return NULL;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd >= 0 && read(fd, start.line, sizeof(start.line) - 1) >= (ssize_t)sizeof(start.elf) &&
	    memcmp(start.elf.e_ident, ELFMAG, SELFMAG) == 0)
		obstacle = elf_obstacle(fd, &start.elf);
	if (fd >= 0)
		close(fd);

	if (strncmp(start.line, "#!", 2) == 0) {
		char *interpreter = start.line + 2 + strspn(start.line + 2, " \t");

		interpreter[strcspn(interpreter, " \t\n")] = '\0';
		return interpreters_left > 0 && file_obstacle(interpreter, interpreters_left - 1)
			       ? "has an interpreter that is static or setuid"
			       : NULL;
	}
	return obstacle ? obstacle : privilege_obstacle(path, &st);
}

const char *program_preload_obstacle(const char *name)
{
	char path[PATH_MAX];

	return search_path(path, name) ? file_obstacle(path, INTERPRETERS_MAX) : NULL;
}
