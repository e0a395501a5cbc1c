/*
 * Parses paths of the form /proc/PROCESS[/task/TID]/{fd/N,cwd,root}, where PROCESS is "self",
 * "thread-self" or this process's id.
 */
#include "shim/path/proc.h"

#include <stdbool.h>
#include <string.h>

#include "cachestore/host/base/sys.h"

/* A number with this many digits always fits in an int. */
#define DIGITS_MAX 9

/* If the next component is `word`, which starts with its slash, moves *path past it. */
static bool consume_word(const char **path, const char *word)
{
	size_t length = strlen(word);

	if (strncmp(*path, word, length) != 0 ||
	    ((*path)[length] != '/' && (*path)[length] != '\0'))
		return false;
	*path += length;
	return true;
}

/* If the next component is a number, stores it and moves *path past it. *path is at a slash. */
static bool consume_number(const char **path, int *number)
{
	const char *digits = *path + 1;
	const size_t length = strcspn(digits, "/");

	if (length == 0 || length > DIGITS_MAX || strspn(digits, "0123456789") != length)
		return false;
	*number = 0;
	for (size_t i = 0; i < length; i++)
		*number = *number * 10 + (digits[i] - '0');
	*path = digits + length;
	return true;
}

/* Consumes the next component, and returns whether it names this process. */
static bool consume_self(const char **path)
{
	int pid;

	if (consume_word(path, "/self") || consume_word(path, "/thread-self"))
		return true;
	return consume_number(path, &pid) && pid == SYS(getpid);
}

enum proc_role proc_classify(const char *path, int *fd)
{
	int thread;

	if (!consume_word(&path, "/proc"))
		return PROC_OUTSIDE;
	if (*path && !consume_self(&path))
		return PROC_OTHER;
	/* All threads have the same descriptors, so it does not matter which one is named. */
	if (consume_word(&path, "/task") && *path && !consume_number(&path, &thread))
		return PROC_OTHER;
	/* This one is an ordinary link to "/". */
	if (consume_word(&path, "/root"))
		return PROC_OUTSIDE;
	if (consume_word(&path, "/cwd")) {
		*fd = AT_FDCWD;
		return PROC_LINK;
	}
	if (consume_word(&path, "/fd") && *path)
		return consume_number(&path, fd) ? PROC_LINK : PROC_OTHER;
	return *path ? PROC_OTHER : PROC_ABOVE_LINK;
}
