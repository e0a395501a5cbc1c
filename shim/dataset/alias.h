/*
 * Aliases: other paths to the directory of a dataset in place, through a bind or a second mount of
 * its export. Reads through one are the kernel's business, but a write must be marked.
 */
#ifndef SHIM_DATASET_ALIAS_H
#define SHIM_DATASET_ALIAS_H

#include "shim/dataset/catalog.h"

/*
 * If a canonical path is an alias of something in a dataset, puts its path there in `out`, a pool's
 * text. Where the datasets have no alias, it makes no system call as a rule.
 */
bool alias_resolve(const struct catalog *catalog, const char *path, char *out);

#endif
