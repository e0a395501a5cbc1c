/* A seeded generator, so that both runs make the same calls. */
#ifndef DIFFERENTIAL_RANDOM_H
#define DIFFERENTIAL_RANDOM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

/* One of the numbers, or one of the strings, given. */
#define PICK(...) PICK_AS(long, __VA_ARGS__)
#define PICK_TEXT(...) PICK_AS(const char *, __VA_ARGS__)
#define PICK_AS(type, ...)                                                                         \
	((type[]){ __VA_ARGS__ }[random_below(sizeof((type[]){ __VA_ARGS__ }) / sizeof(type))])

void random_seed(uint64_t seed);
uint64_t random_next(void);
long random_below(long limit);
bool one_in(long n);
/* `flag` one time in `n`, and otherwise 0. */
int sometimes(long n, int flag);

/* Lengths and offsets that favour the edges of pages and of the tree's files. */
#define LENGTH_MAX 70000
size_t random_length(void);
long random_offset(void);

#endif
