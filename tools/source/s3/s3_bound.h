/* Guesses where to divide a range of keys that have not been listed yet. */
#ifndef TOOLS_SOURCE_S3_S3_BOUND_H
#define TOOLS_SOURCE_S3_S3_BOUND_H

#include <stdbool.h>
#include <stddef.h>

/*
 * Makes a key that has the first `position` bytes of `last`, and then one character that sorts
 * after the one that `last` has there. The key is no longer than `last`, and sorts before `until`
 * unless that is empty. Returns false if no such key is likely to have other keys on both sides.
 */
bool s3_bound_guess(char *bound, const char *last, size_t position, const char *until);

#endif
