/*
 * Refuses a definition whose settings contradict each other, and a flag that would do nothing. A
 * variable that would do nothing is not refused, since it may be meant for other datasets.
 */
#include <string.h>

#include "cachestore/host/read/source.h"
#include "tools/fill/definer.h"
#include "tools/fill/settings.h"
#include "tools/source/address.h"
#include "tools/util/path.h"
#include "tools/util/report.h"

static bool is_defined(const struct definer *definer, enum option_id id)
{
	return cs_definition_get(definer->definition, option_name(id), NULL) != NULL;
}

static bool check_unpacking(const struct definer *definer, bool is_archive)
{
	const bool unpacks = is_archive || is_defined(definer, OPTION_UNPACK);

	if (unpacks && cs_is_in_place(definer->source, definer->prefix)) {
		report("cannot unpack '%s' in place (add a PREFIX, the path at which jobs will read the unpacked files)",
		       definer->source);
		return false;
	}
	return true;
}

static bool check_manifest(const struct definer *definer, bool is_archive)
{
	const struct source_kind *kind = source_kind_of(definer->source);
	const bool has_manifest = is_defined(definer, OPTION_MANIFEST);

	if (has_manifest && is_archive) {
		report("cannot use a manifest with the archive '%s' (choose members with --include)",
		       definer->source);
		return false;
	}
	if (has_manifest && kind->manifest == SOURCE_MANIFEST_REFUSED) {
		report("cannot use a manifest with '%s' (choose files with --include)",
		       definer->source);
		return false;
	}
	if (!has_manifest && !is_archive && kind->manifest == SOURCE_MANIFEST_REQUIRED) {
		report("cannot list '%s': %s has no listing (name the files with --manifest)",
		       definer->source, kind->name);
		return false;
	}
	return true;
}

/* Returns why a flag would do nothing beside the dataset's other settings, or NULL. */
static const char *why_flag_has_no_effect(const struct definer *definer, enum option_id id)
{
	const struct options *options = definer->options;
	const bool is_turned_off = options->values[id].is_flag && !option_is_on(options, id);

	if (id == OPTION_FOLLOW_LINKS && is_turned_off && is_defined(definer, OPTION_MANIFEST))
		return "the links that a manifest names are always followed";
	if (!option_is_flagged(options, id))
		return NULL;
	if (id == OPTION_LIVE && is_defined(definer, OPTION_IMMUTABLE))
		return "with --immutable, nothing is checked at the source (pass --immutable=0)";
	if ((id == OPTION_NODE || id == OPTION_PEER_TIMEOUT) && !is_defined(definer, OPTION_PEERS))
		return "the dataset is in no pool (give --peers)";
	return NULL;
}

static bool check_flag(const struct definer *definer, enum option_id id)
{
	const char *why;

	if (option_is_flagged(definer->options, id)) {
		const char *requirement = define_unmet_requirement(definer, id);

		if (requirement) {
			report("cannot apply --%s: it is only for %s", option_name(id),
			       requirement);
			return false;
		}
	}
	why = why_flag_has_no_effect(definer, id);
	if (why) {
		report("cannot apply --%s: %s", option_name(id), why);
		return false;
	}
	return true;
}

/* Returns whether the manifest is the same file as the stored one, however each is spelled. */
static bool is_stored_manifest(const struct definer *definer)
{
	const char *given = cs_definition_get(definer->definition, SOURCE_KEY_MANIFEST, NULL);
	const char *stored = cs_definition_get(definer->stored, SOURCE_KEY_MANIFEST, NULL);
	char given_file[PATH_MAX], stored_file[PATH_MAX];

	if (!given || !stored)
		return false;
	if (path_canonical(given_file, given) < 0 || path_canonical(stored_file, stored) < 0)
		return false;
	return strcmp(given_file, stored_file) == 0;
}

/* Returns whether the option differs from the stored one in a way that takes a new listing. */
static bool needs_listing(const struct definer *definer, enum option_id id)
{
	if (!define_option_affects_listing(id) || define_unmet_requirement(definer, id))
		return false;
	if (id == OPTION_MANIFEST && is_stored_manifest(definer))
		return false;
	return !settings_agree(definer->definition, definer->stored, option_name(id));
}

/* With --no-list, a flag that takes a listing is refused, and a variable is overruled. */
static bool keep_listed_setting(const struct definer *definer, enum option_id id)
{
	char variable[OPTION_VARIABLE_MAX];

	if (!needs_listing(definer, id))
		return true;
	if (definer->options->values[id].is_flag) {
		report("cannot change --%s with --no-list: that takes a new listing (leave out one of the two)",
		       option_name(id));
		return false;
	}
	report("warning: with --no-list, the stored --%s applies, and %s is ignored",
	       option_name(id), option_variable(variable, id));
	return define_restore_setting(definer, id);
}

bool define_check(const struct definer *definer)
{
	const bool is_archive = address_is_archive(definer->source);
	const bool keeps_listing =
		option_is_on(definer->options, OPTION_NO_LIST) && definer->stored->length > 0;

	if (!check_unpacking(definer, is_archive) || !check_manifest(definer, is_archive))
		return false;
	for (int id = 0; id < OPTION_COUNT; id++) {
		if (!check_flag(definer, id))
			return false;
		if (keeps_listing && !keep_listed_setting(definer, id))
			return false;
	}
	return true;
}
