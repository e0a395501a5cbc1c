/* Goes through the items of a list such as "a:b:c", without changing or copying the text. */
#ifndef TOOLS_UTIL_SPLIT_H
#define TOOLS_UTIL_SPLIT_H

#include <stdbool.h>
#include <stddef.h>

/* Set the first two fields, and then call split_next() until it returns false. */
struct split {
	const char *rest;	/* the text that has not been read yet */
	const char *separators; /* any one of these characters ends an item */

	const char *item; /* the current item, which need not end in a NUL */
	size_t length;
};

/* Moves to the next item that is not empty. Returns false if there is none. */
bool split_next(struct split *split);

#endif
