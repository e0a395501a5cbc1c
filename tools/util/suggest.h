/* Finds the word that a mistyped one was meant to be. */
#ifndef TOOLS_UTIL_SUGGEST_H
#define TOOLS_UTIL_SUGGEST_H

#include <stddef.h>

#define SUGGEST_WORD_MAX 48

/* Set `typed` and `length`, zero the rest, and then offer every known word. */
struct suggestion {
	const char *typed; /* it need not end in a NUL */
	size_t length;
	char best[SUGGEST_WORD_MAX]; /* the closest word so far; empty if none is close */
	size_t distance;	     /* how many edits `best` is from `typed` */
};

/* Makes `word` the best if it is close to what was typed, and closer than any word before it. */
void suggestion_offer(struct suggestion *suggestion, const char *word);

#endif
