/* Finds the word that a mistyped one was meant to be. */
#ifndef TOOLS_UTIL_SUGGEST_H
#define TOOLS_UTIL_SUGGEST_H

#include <stddef.h>

#define SUGGEST_WORD_MAX 48

/* Set the first two, zero the rest, and offer it every word that there is. */
struct suggestion {
	const char *typed;
	size_t length;
	char best[SUGGEST_WORD_MAX]; /* empty if none is close */
	size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *word);

#endif
