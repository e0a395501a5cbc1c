#include "tools/util/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#define START_MIN 3 /* so many letters of a word's start stand for it */

static bool is_alike(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b) ||
	       ((a == '-' || a == '_') && (b == '-' || b == '_'));
}

/* How many letters must be added, dropped, replaced or swapped with the next. */
static size_t distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	size_t steps[SUGGEST_WORD_MAX][SUGGEST_WORD_MAX];

	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			size_t least = i + j;

			if (i > 0 && j > 0) {
				least = MIN(steps[i - 1][j], steps[i][j - 1]) + 1;
				least = MIN(least,
					    steps[i - 1][j - 1] + !is_alike(a[i - 1], b[j - 1]));
			}
			if (i > 1 && j > 1 && is_alike(a[i - 1], b[j - 2]) &&
			    is_alike(a[i - 2], b[j - 1]))
				least = MIN(least, steps[i - 2][j - 2] + 1);
			steps[i][j] = least;
		}
	}
	return steps[a_length][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *word)
{
	const size_t typed = suggestion->length, length = strlen(word);
	const size_t most = MIN(1 + MIN(typed, length) / 4, 3);
	size_t steps;

	if (typed >= SUGGEST_WORD_MAX || length >= SUGGEST_WORD_MAX || typed < 2)
		return;
	steps = distance(suggestion->typed, typed, word, length);
	if (MIN(typed, length) >= START_MIN &&
	    strncasecmp(suggestion->typed, word, MIN(typed, length)) == 0)
		steps = MIN(steps, most);
	if (steps <= most && (!*suggestion->best || steps < suggestion->distance)) {
		stpcpy(suggestion->best, word);
		suggestion->distance = steps;
	}
}
