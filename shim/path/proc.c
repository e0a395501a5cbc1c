#include "shim/path/proc.h"

#include <stdbool.h>
#include <string.h>

#include "cachestore/host/base/sys.h"

/* These consume one component, with the slash before it, if it is the one wanted. */

static bool consume_word(const char **path, const char *word)
{
	size_t length = strlen(word);

	if (strncmp(*path, word, length) != 0 ||
	    ((*path)[length] != '/' && (*path)[length] != '\0'))
		return false;
	*path += length;
	return true;
}

static bool consume_number(const char **path, int *number)
{
	const char *digit = *path + 1;
	size_t length = strcspn(digit, "/");

	if (length == 0 || length > 9 || strspn(digit, "0123456789") != length)
		return false;
	for (*number = 0; length > 0; length--)
		*number = *number * 10 + *digit++ - '0';
	*path = digit;
	return true;
}

enum proc_role proc_classify(const char *path, int *fd)
{
	int number;

	if (!consume_word(&path, "/proc"))
		return PROC_OUTSIDE;
	if (*path && !consume_word(&path, "/self") && !consume_word(&path, "/thread-self") &&
	    !(consume_number(&path, &number) && number == SYS(getpid)))
		return PROC_OTHER;
	if (consume_word(&path, "/task") && *path && !consume_number(&path, &number))
		return PROC_OTHER;
	if (consume_word(&path, "/root"))
		return PROC_OUTSIDE; /* an ordinary link to "/" */
	if (consume_word(&path, "/cwd")) {
		*fd = AT_FDCWD;
		return PROC_LINK;
	}
	if (consume_word(&path, "/fd") && *path)
		return consume_number(&path, fd) ? PROC_LINK : PROC_OTHER;
	return *path ? PROC_OTHER : PROC_ABOVE_LINK;
}
