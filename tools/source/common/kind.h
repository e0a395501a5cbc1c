/*
 * Describes one kind of source, such as S3: how its addresses are written, what it can do, and how
 * one is opened. The rest of the program asks these descriptors, and never tests for a kind.
 *
 * Each kind defines one constant struct source_kind, and has a row in tools/source/kinds.c.
 * `name`, `remedy` and `open` are required, and so are `schemes` and `address_problem` for every
 * kind but that of paths. Zero is a sensible value for the other fields.
 */
#ifndef TOOLS_SOURCE_COMMON_KIND_H
#define TOOLS_SOURCE_COMMON_KIND_H

#include <limits.h>
#include <stdbool.h>

#include "tools/source/common/source.h"

#define SOURCE_SCHEMES_MAX 2
#define SOURCE_OPTIONS_MAX 4

enum source_manifest {
	SOURCE_MANIFEST_REFUSED,  /* the source lists itself, and never gets a `describe` fetch */
	SOURCE_MANIFEST_OPTIONAL, /* a manifest may take the place of the source's listing */
	SOURCE_MANIFEST_REQUIRED, /* the source cannot list itself */
};

/*
 * An option of `larder fill` that says how to reach a source of one kind. It is stored in the
 * dataset's definition, and it may be changed without a new listing.
 */
struct source_option {
	const char *key; /* the flag's name, and the key in the definition */
	/*
	 * Works out the value to store. `given` is the user's text, or NULL if a new dataset is
	 * given none. Returns 1 with the value, 0 to store none, or an error that it has reported.
	 * This is NULL for a switch.
	 */
	int (*choose_value)(char out[PATH_MAX], const char *given);
};

struct source_kind {
	/* What messages call it, as in "it is only for an s3:// source". */
	const char *name;
	/* Each is in lower case, and lacks the "://". Unused elements are NULL. */
	const char *schemes[SOURCE_SCHEMES_MAX];

	/*
	 * Checks an address that has one of the schemes, and is shorter than PATH_MAX. Returns
	 * NULL, or what is wrong, as a phrase that repeats no part of the address, which may hold a
	 * secret. The address is as the user gave it, so its scheme may be in any case, and it may
	 * end in slashes. One that has nothing but slashes after the scheme must be refused.
	 */
	const char *(*address_problem)(const char *address);
	/*
	 * Returns whether an address that ends like an archive, such as in ".tar", is to be taken
	 * for a file. If this is NULL, every address is that of a tree.
	 */
	bool (*address_is_file)(const char *address);
	bool address_is_escaped; /* its path has %XX escapes, as a web address does */
	bool address_has_prefix; /* its path is the dataset's prefix, unless another is given */

	enum source_manifest manifest;
	bool has_modes;	       /* its files have real modes, which --share must respect */
	bool can_follow_links; /* --follow-links applies to it */
	struct source_option options[SOURCE_OPTIONS_MAX]; /* unused elements have no key */

	/* What `larder doctor` advises when a source of this kind cannot be read. */
	const char *remedy;

	/* Opens the tree at a canonical address, as source_open() describes. */
	int (*open)(struct source **out, const char *address,
		    const struct cs_definition *definition, const struct source_tuning *tuning);
};

/* Returns the kind's option of that name, or NULL. */
const struct source_option *source_kind_option(const struct source_kind *kind, const char *key);

/* An `address_is_file` for URLs. It returns false for a host or a bucket with no path after it. */
bool source_url_has_path(const char *address);

#endif
