/*
 * The flags that a dataset's definition stores under their own names, and how two
 * differ in them.
 */
#ifndef TOOLS_FILL_SETTINGS_H
#define TOOLS_FILL_SETTINGS_H

#include "cachestore/host/read/dataset.h"

/* Whether both have the same values for a key, in any order. */
bool settings_agree(const struct cs_definition *a, const struct cs_definition *b, const char *key);
/* Replaces all the values of a key. -E2BIG: `to` is full. */
int settings_copy(struct cs_definition *to, const struct cs_definition *from, const char *key);

/*
 * Names each setting that `before` had and `after` lacks. With `by_prefix`, a flag of that name was
 * given, so only the patterns that it replaced are news.
 */
void settings_report_dropped(const struct cs_definition *before, const struct cs_definition *after,
			     bool by_prefix);

#endif
