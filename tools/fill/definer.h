/*
 * What the three steps of define_dataset() share. define.c works out the source and the prefix,
 * define_settings.c writes the definition, and define_checks.c refuses one that makes no sense.
 *
 * Errors: a step returns false once it has reported what is wrong.
 */
#ifndef TOOLS_FILL_DEFINER_H
#define TOOLS_FILL_DEFINER_H

#include "tools/options/options.h"

struct definer {
	struct cs_definition *definition; /* the result */
	/* The stored definition whose settings are kept unless an option is given. May be empty. */
	const struct cs_definition *stored;
	const struct options *options;
	const char *source, *prefix; /* both are canonical */
	const char *link; /* the symbolic link that the source was given through, or NULL */
};

/* These are in define_settings.c. */

/* Writes the whole definition, which must be empty at the start. */
bool define_settings(const struct definer *definer);
/* Replaces the values of one option in the definition with the stored ones. */
bool define_restore_setting(const struct definer *definer, enum option_id id);
/* Returns whether changing the option takes a new listing. */
bool define_option_affects_listing(enum option_id id);
/*
 * Returns NULL if the option applies to this source and prefix. Otherwise it returns what the
 * option is for, as a phrase such as "a dataset that is served in place".
 */
const char *define_unmet_requirement(const struct definer *definer, enum option_id id);

/* This is in define_checks.c. */

/*
 * Checks that the settings go together, and that every flag has an effect. With --no-list, it also
 * undoes what a variable did to a setting that affects the listing.
 */
bool define_check(const struct definer *definer);

#endif
