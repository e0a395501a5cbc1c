/* What a user may give as a source. */
#ifndef TOOLS_SOURCE_ADDRESS_H
#define TOOLS_SOURCE_ADDRESS_H

#include <limits.h>
#include <stdbool.h>

enum address_kind {
	ADDRESS_PATH,
	ADDRESS_S3,
	ADDRESS_HTTP,
	ADDRESS_SERVED, /* larder:// or larders:// */
	ADDRESS_UNKNOWN
};

enum address_kind address_kind(const char *address);

/* The one spelling under which a source is stored. Reports what is wrong, without any secret. */
bool address_canonical(char out[PATH_MAX], const char *given);

/* Whether a canonical address names an archive rather than a tree. */
bool address_is_archive(const char *address);
/* Gives the tree that it lies in, or is, and returns the archive's name there, or NULL. */
const char *address_split(const char *address, char tree[PATH_MAX], char name[PATH_MAX]);

#endif
