/* Guesses where to divide a range of keys that have not been listed yet. */
#ifndef TOOLS_SOURCE_S3_S3_BOUND_H
#define TOOLS_SOURCE_S3_S3_BOUND_H

#include <stdbool.h>
#include <stddef.h>

/*
 * Makes a key that starts with `place` bytes of `last`, and ends in one character that is later
 * than the one there. It sorts before `until`, unless that is empty, and is no longer than `last`.
 * False if there is none that is likely to have keys on both sides.
 */
bool s3_bound_guess(char *bound, const char *last, size_t place, const char *until);

#endif
