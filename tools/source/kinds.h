/*
 * The table of all kinds of source, and the way from an address to an open source.
 *
 * The folders below this one form layers. common/ has the interface of a source. web/ has what the
 * sources on HTTP share. Each of the others is one kind, and includes neither another kind nor
 * anything in this folder.
 *
 * Threads: calls may overlap.
 */
#ifndef TOOLS_SOURCE_KINDS_H
#define TOOLS_SOURCE_KINDS_H

#include "tools/source/common/kind.h"

#define SOURCE_SCHEME_LIST_MAX 256

/* Returns the kind that has a scheme, which is `length` bytes long and in any case, or NULL. */
const struct source_kind *source_kind_with_scheme(const char *scheme, size_t length);
/* Returns the first kind that has an option of that name, or NULL. */
const struct source_kind *source_kind_with_option(const char *key);
/* Lists all schemes for a message, as in "s3://, http:// or https://". Returns `out`. */
const char *source_list_schemes(char out[SOURCE_SCHEME_LIST_MAX]);

/* Returns the length of the scheme before the "://" of an address, which is 0 for a path. */
size_t source_scheme_length(const char *address);
/*
 * Returns the kind of an address, and never NULL. An address with an unknown scheme is taken for a
 * path, and so fails to open. address_canonical() refuses such an address from a user.
 */
const struct source_kind *source_kind_of(const char *address);

/*
 * Opens the source at `tree`, which is as address_split() gives it. Returns 0, or a negative errno
 * that has been reported. The other three arguments must outlive the source, which the caller
 * closes with source_close().
 */
int source_open(struct source **out, const char *tree, const struct cs_definition *definition,
		const struct source_tuning *tuning);

#endif
