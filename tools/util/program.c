/*
 * Finds a program as execvp() would, and looks for what would keep LD_PRELOAD from working in it.
 * The loader ignores the variable in a program that gains privileges, a static program has no
 * loader, the shim is a 64-bit library, and Go does not call libc. A script is judged by its
 * interpreter. Each *_obstacle() function returns a phrase, or NULL if it finds nothing.
 */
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

#define DEFAULT_PATH "/bin:/usr/bin"
#define INTERPRETERS_MAX 4 /* an interpreter may itself be a script */
#define SHEBANG_MAX 256

static bool is_executable_file(const char *path)
{
	struct stat st;

	return access(path, X_OK) == 0 && stat(path, &st) == 0 && S_ISREG(st.st_mode);
}

static bool search_path(char out[PATH_MAX], const char *name)
{
	const char *dir = getenv("PATH");

	if (strchr(name, '/'))
		return snprintf(out, PATH_MAX, "%s", name) < PATH_MAX;
	if (!dir)
		dir = DEFAULT_PATH;
	for (;;) {
		const int dir_length = (int)strcspn(dir, ":");
		/* An empty entry stands for the working directory. */
		const char *slash = dir_length > 0 ? "/" : "";
		const int length =
			snprintf(out, PATH_MAX, "%.*s%s%s", dir_length, dir, slash, name);

		if (length < PATH_MAX && is_executable_file(out))
			return true;
		if (dir[dir_length] == '\0')
			return false;
		dir += dir_length + 1;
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

/* Go's linker gives each program an ELF note whose owner is "Go". */
static bool is_go_note(int fd, const Elf64_Phdr *segment)
{
	struct {
		Elf64_Nhdr header;
		char owner[4];
	} note;

	if (segment->p_type != PT_NOTE)
		return false;
	if (pread(fd, &note, sizeof(note), (off_t)segment->p_offset) != sizeof(note))
		return false;
	return memcmp(note.owner, "Go\0", sizeof(note.owner)) == 0;
}

static const char *elf_obstacle(int fd, const Elf64_Ehdr *elf)
{
	bool is_dynamic = false, is_go = false;

	if (elf->e_ident[EI_CLASS] != ELFCLASS64)
		return "is a 32-bit program";
	for (unsigned i = 0; i < elf->e_phnum; i++) {
		Elf64_Phdr segment;
		const off_t offset = (off_t)(elf->e_phoff + i * sizeof(segment));

		if (pread(fd, &segment, sizeof(segment), offset) != sizeof(segment))
			return NULL;
		if (segment.p_type == PT_INTERP)
			is_dynamic = true;
		if (is_go_note(fd, &segment))
			is_go = true;
	}
	if (!is_dynamic)
		return "is statically linked";
	return is_go ? "is a Go program, which makes its own system calls" : NULL;
}

static const char *file_obstacle(const char *path, int interpreters_left);

/* `line` is what follows the "#!" of a script. */
static const char *script_obstacle(char *line, int interpreters_left)
{
	char *interpreter = line + strspn(line, " \t");

	interpreter[strcspn(interpreter, " \t\n")] = '\0';
	if (interpreters_left > 0 && file_obstacle(interpreter, interpreters_left - 1))
		return "has an interpreter that is static or setuid";
	return NULL;
}

static const char *file_obstacle(const char *path, int interpreters_left)
{
	union {
		Elf64_Ehdr elf;
		char line[SHEBANG_MAX];
	} start = { .line = "" };
	const char *obstacle = NULL;
	struct stat st;
	int fd;

	if (stat(path, &st) != 0 || !S_ISREG(st.st_mode))
		return NULL;
	/* A program that cannot be read can still be run, and may still be setuid. */
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd >= 0) {
		const ssize_t length = read(fd, start.line, sizeof(start.line) - 1);

		if (length >= (ssize_t)sizeof(start.elf) &&
		    memcmp(start.elf.e_ident, ELFMAG, SELFMAG) == 0)
			obstacle = elf_obstacle(fd, &start.elf);
		close(fd);
	}
	if (obstacle)
		return obstacle;
	if (strncmp(start.line, "#!", strlen("#!")) == 0)
		return script_obstacle(start.line + strlen("#!"), interpreters_left);
	return privilege_obstacle(path, &st);
}

const char *program_preload_obstacle(const char *name)
{
	char path[PATH_MAX];

	if (!search_path(path, name))
		return NULL;
	return file_obstacle(path, INTERPRETERS_MAX);
}
