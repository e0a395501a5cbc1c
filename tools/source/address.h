/*
 * Checks and takes apart the address of a source. An address is a path or a URL, and names either
 * a tree of files or one archive.
 */
#ifndef TOOLS_SOURCE_ADDRESS_H
#define TOOLS_SOURCE_ADDRESS_H

#include <limits.h>
#include <stdbool.h>

#include "tools/source/kinds.h"

/* Returns whether an address has no scheme. It may be a relative path, as a user gives it. */
bool address_is_path(const char *address);
/* Returns whether a path starts with a known scheme and a colon, as "s3:/bucket" does. */
bool address_looks_like_url(const char *path);

/*
 * Gives the one spelling under which a source is stored. A path is made absolute, with its links
 * resolved. A URL gets a scheme in lower case, and loses its final slashes. On failure it reports
 * what is wrong, without repeating a URL, which may hold a secret.
 */
bool address_canonical(char out[PATH_MAX], const char *given);

/* Returns whether a canonical address names an archive rather than a tree. */
bool address_is_archive(const char *address);
/*
 * Sets `tree` to what source_open() takes for a canonical address. For an archive, that is the
 * directory which holds it, and the archive's name there is put in `name` and returned. For a tree
 * it returns NULL.
 */
const char *address_split(const char *address, char tree[PATH_MAX], char name[PATH_MAX]);

#endif
