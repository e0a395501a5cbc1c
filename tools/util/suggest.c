/* Compares words by edit distance. It ignores case, and the difference between '-' and '_'. */
#include "tools/util/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#define TYPED_MIN 2
#define PREFIX_MIN 3 /* a word is close to one that starts with it, if it has this many letters */
/* A close word may be one edit away, and one more for each so many letters, up to a limit. */
#define LETTERS_PER_EDIT 4
#define EDITS_MAX 3

static bool is_dash(char c)
{
	return c == '-' || c == '_';
}

static bool are_alike(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b) || (is_dash(a) && is_dash(b));
}

/* Counts the letters that must be added, removed, replaced or swapped with the next. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	/* edits[i][j] is the distance between the first i letters of a and the first j of b. */
	size_t edits[SUGGEST_WORD_MAX][SUGGEST_WORD_MAX];

	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			size_t fewest = i + j;

			if (i > 0 && j > 0) {
				const size_t to_replace = are_alike(a[i - 1], b[j - 1]) ? 0 : 1;

				fewest = MIN(edits[i - 1][j], edits[i][j - 1]) + 1;
				fewest = MIN(fewest, edits[i - 1][j - 1] + to_replace);
			}
			if (i > 1 && j > 1 && are_alike(a[i - 1], b[j - 2]) &&
			    are_alike(a[i - 2], b[j - 1]))
				fewest = MIN(fewest, edits[i - 2][j - 2] + 1);
			edits[i][j] = fewest;
		}
	}
	return edits[a_length][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *word)
{
	const size_t typed_length = suggestion->length, word_length = strlen(word);
	const size_t shorter = MIN(typed_length, word_length);
	const size_t allowed = MIN(1 + shorter / LETTERS_PER_EDIT, EDITS_MAX);
	size_t distance;

	if (typed_length < TYPED_MIN || MAX(typed_length, word_length) >= SUGGEST_WORD_MAX)
		return;
	distance = edit_distance(suggestion->typed, typed_length, word, word_length);
	if (shorter >= PREFIX_MIN && strncasecmp(suggestion->typed, word, shorter) == 0)
		distance = MIN(distance, allowed);
	if (distance > allowed)
		return;
	if (*suggestion->best == '\0' || distance < suggestion->distance) {
		stpcpy(suggestion->best, word);
		suggestion->distance = distance;
	}
}
