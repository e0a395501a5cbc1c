#include "tools/fill/define.h"

#include <grp.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/read/source.h"
#include "tools/cluster/nodes.h"
#include "tools/cluster/wire.h"
#include "tools/dataset/check_paths.h"
#include "tools/fill/settings.h"
#include "tools/net/url.h"
#include "tools/source/address.h"
#include "tools/source/link.h"
#include "tools/util/parse.h"
#include "tools/util/path.h"
#include "tools/util/report.h"

/* These belong to the dataset, and are stored in its definition under their own names. */
static const enum option_id common_options[] = { OPTION_INCLUDE, OPTION_EXCLUDE,
						 OPTION_UNPACK,	 OPTION_FOLLOW_LINKS,
						 OPTION_LIVE,	 OPTION_IMMUTABLE };

struct definer {
	struct cs_definition *definition;
	const struct cs_definition *known;
	const struct options *options;
	const char *source, *prefix;
	const char *link; /* that the source was given through, or NULL */
};

/* What an option needs and this source or prefix is not, or NULL. */
static const char *unmet_need(const struct definer *definer, enum option_id id)
{
	const struct source_kind *kind = source_kind_of(definer->source);
	const struct source_kind *owner = source_kind_with_option(option_name(id));

	if (owner && !source_kind_option(kind, option_name(id)))
		return owner->name;
	switch (id) {
	case OPTION_FOLLOW_LINKS:
		return kind->can_follow_links && !address_is_archive(definer->source)
			       ? NULL
			       : "a source that is a directory";
	case OPTION_LIVE:
		return cs_is_in_place(definer->source, definer->prefix)
			       ? NULL
			       : "a dataset that is served in place";
	default:
		return NULL;
	}
}

static bool fits(int rc)
{
	if (rc < 0)
		report("too many patterns: together they may take %d KiB", CS_DEFINITION_MAX >> 10);
	return rc == 0;
}

static bool add(const struct definer *definer, const char *key, const char *value)
{
	return fits(cs_definition_add(definer->definition, key, value));
}

/* An option that is not given keeps the value that it is known to have. */
static bool define_option(const struct definer *definer, enum option_id id)
{
	const struct option_value *value = &definer->options->values[id];
	const char *key = option_name(id), *kept = NULL;
	bool done = true;

	if (unmet_need(definer, id))
		return true;
	while (!value->text && done && (kept = cs_definition_get(definer->known, key, kept)))
		done = add(definer, key, kept);
	for (char **item = value->items; item && *item && done; item++)
		done = add(definer, key, *item);
	return done && (!option_is_on(definer->options, id) || add(definer, key, "1"));
}

static bool define_options(const struct definer *definer, const enum option_id *ids, size_t count)
{
	while (count > 0 && define_option(definer, *ids++))
		count--;
	return count == 0;
}

static bool define_manifest(const struct definer *definer)
{
	const char *given = definer->options->values[OPTION_MANIFEST].text;
	char path[PATH_MAX];
	struct stat st;

	if (!given)
		return define_option(definer, OPTION_MANIFEST);
	if (!address_is_path(given)) {
		report("cannot read the manifest from a URL (download it first)");
		return false;
	}
	if (report_failed(stat(given, &st) == 0 ? link_absolute(path, given) : -errno,
			  "read the manifest", given))
		return false;
	if (S_ISREG(st.st_mode))
		return add(definer, SOURCE_KEY_MANIFEST, path);
	report("cannot use '%s' as a manifest: it must be a regular file, since each fill reads it again",
	       given);
	return false;
}

static bool define_source_option(const struct definer *definer, enum option_id id)
{
	const struct source_option *option =
		source_kind_option(source_kind_of(definer->source), option_name(id));
	const char *given = definer->options->values[id].text;
	char value[PATH_MAX];
	int rc;

	if (!option)
		return true;
	if (!option->choose_value || (!given && definer->known->length > 0))
		return define_option(definer, id);
	rc = option->choose_value(value, given);
	return rc > 0 ? add(definer, option->key, value) : rc == 0;
}

static bool define_limit(const struct definer *definer, enum option_id id)
{
	if (!definer->options->values[id].text)
		return define_option(definer, id);
	return fits(options_add_limit(definer->options, id, definer->definition));
}

static bool define_sharing(const struct definer *definer)
{
	const char *given = definer->options->values[OPTION_SHARE].text;
	const struct group *group;
	char number[sizeof("4294967295")];
	uint64_t id;

	if (!given || strcmp(given, OPTION_NONE) == 0)
		return given || define_option(definer, OPTION_SHARE);
	group = getgrnam(given);
	if (group) {
		id = group->gr_gid;
	} else if (!parse_count(given, &id) || id >= UINT32_MAX) {
		report("cannot share with '%s': there is no such group", given);
		return false;
	}
	if (geteuid() != 0 && id != getegid() && !group_member((gid_t)id)) {
		report("cannot share with '%s': you are not in that group ('id' lists yours)",
		       given);
		return false;
	}
	snprintf(number, sizeof(number), "%u", (gid_t)id);
	return add(definer, CS_KEY_SHARE, number);
}

static bool define_word(const struct definer *definer, enum option_id id)
{
	const char *given = definer->options->values[id].text;

	return given ? add(definer, option_name(id), given) : define_option(definer, id);
}

static bool define_pool(const struct definer *definer)
{
	const char *why;

	if (strcmp(definer->options->values[OPTION_PEERS].text ?: "", OPTION_NONE) == 0 ||
	    (!definer->options->values[OPTION_PEERS].text &&
	     !cs_definition_get(definer->known, NODES_KEY_PEERS, NULL)))
		return true;
	if (!define_word(definer, OPTION_PEERS) || !define_word(definer, OPTION_NODE) ||
	    !nodes_define(definer->definition, definer->known))
		return false;
	if (!wire_token(&why))
		report("warning: a job here could not ask its peers: %s", why);
	return true;
}

static bool is_coherent(const struct definer *definer)
{
	const bool has_manifest = cs_definition_get(definer->definition, SOURCE_KEY_MANIFEST, NULL);
	const bool is_archive = address_is_archive(definer->source);
	const struct source_kind *kind = source_kind_of(definer->source);

	if (cs_is_in_place(definer->source, definer->prefix) &&
	    (is_archive || cs_definition_get(definer->definition, CS_KEY_UNPACK, NULL)))
		report("cannot unpack '%s' in place (add the path to serve the members at)",
		       definer->source);
	else if (is_archive && has_manifest)
		report("cannot use a manifest with the archive '%s' (choose members with --include)",
		       definer->source);
	else if (has_manifest && kind->manifest == SOURCE_MANIFEST_REFUSED)
		report("cannot use a manifest with '%s' (choose files with --include)",
		       definer->source);
	else if (!is_archive && !has_manifest && kind->manifest == SOURCE_MANIFEST_REQUIRED)
		report("cannot list '%s': %s has no listing (name the files with --manifest)",
		       definer->source, kind->name);
	else
		return true;
	return false;
}

static bool is_defined(const struct definer *definer, enum option_id id)
{
	return cs_definition_get(definer->definition, option_name(id), NULL);
}

/* Why a flag would do nothing beside the dataset's other settings, or NULL. */
static const char *futility(const struct definer *definer, enum option_id id)
{
	const struct option_value *value = &definer->options->values[id];

	if (id == OPTION_FOLLOW_LINKS && value->is_flag && value->number == 0 &&
	    is_defined(definer, OPTION_MANIFEST))
		return "the links that a manifest names are always followed";
	if (!option_is_flagged(definer->options, id))
		return NULL;
	if (id == OPTION_LIVE && is_defined(definer, OPTION_IMMUTABLE))
		return "with --immutable, nothing is checked at the source (pass --immutable=0)";
	if ((id == OPTION_NODE || id == OPTION_PEER_TIMEOUT) && !is_defined(definer, OPTION_PEERS))
		return "the dataset is in no pool (give --peers)";
	return NULL;
}

/* A variable may be meant for other datasets, so only a flag is refused. */
static bool applies(const struct definer *definer, enum option_id id)
{
	const char *need = option_is_flagged(definer->options, id) ? unmet_need(definer, id) : NULL;
	const char *why = futility(definer, id);

	if (need)
		report("cannot apply --%s: it is only for %s", option_name(id), need);
	else if (why)
		report("cannot apply --%s: %s", option_name(id), why);
	return !need && !why;
}

/* One file may be spelled in many ways. */
static bool is_known_manifest(const struct definer *definer)
{
	const char *given = cs_definition_get(definer->definition, SOURCE_KEY_MANIFEST, NULL);
	const char *known = cs_definition_get(definer->known, SOURCE_KEY_MANIFEST, NULL);
	char given_file[PATH_MAX], known_file[PATH_MAX];

	return given && known && path_canonical(given_file, given) == 0 &&
	       path_canonical(known_file, known) == 0 && strcmp(given_file, known_file) == 0;
}

static bool needs_listing(const struct definer *definer, enum option_id id)
{
	bool shapes_listing = id == OPTION_MANIFEST && !is_known_manifest(definer);

	for (size_t i = 0; i < sizeof(common_options) / sizeof(*common_options); i++)
		shapes_listing |= id == common_options[i];
	return shapes_listing && !unmet_need(definer, id) &&
	       !settings_agree(definer->definition, definer->known, option_name(id));
}

static bool applies_without_listing(const struct definer *definer, enum option_id id)
{
	char variable[OPTION_VARIABLE_MAX];

	if (!needs_listing(definer, id))
		return true;
	if (definer->options->values[id].is_flag) {
		report("cannot change --%s with --no-list: that takes a new listing (leave out one of the two)",
		       option_name(id));
		return false;
	}
	report("warning: with --no-list, the stored --%s holds, and not %s", option_name(id),
	       option_variable(variable, id));
	return fits(settings_copy(definer->definition, definer->known, option_name(id)));
}

static bool all_flags_apply(const struct definer *definer)
{
	const bool keeps_listing =
		option_is_on(definer->options, OPTION_NO_LIST) && definer->known->length > 0;

	for (int id = 0; id < OPTION_COUNT; id++)
		if (!applies(definer, id) ||
		    (keeps_listing && !applies_without_listing(definer, id)))
			return false;
	return true;
}

static bool define(const struct definer *definer)
{
	if (!add(definer, CS_KEY_PREFIX, definer->prefix) ||
	    !add(definer, CS_KEY_SOURCE, definer->source) ||
	    (definer->link && !add(definer, LINK_KEY, definer->link)) ||
	    !define_options(definer, common_options,
			    sizeof(common_options) / sizeof(*common_options)) ||
	    !define_manifest(definer))
		return false;
	for (int id = 0; id < OPTION_COUNT; id++)
		if (!define_source_option(definer, id))
			return false;
	return define_limit(definer, OPTION_MAX_SIZE) && define_limit(definer, OPTION_MIN_FREE) &&
	       define_sharing(definer) && define_pool(definer) && is_coherent(definer) &&
	       all_flags_apply(definer);
}

/* Explains the mistakes that would otherwise end in a bare errno, or in an empty listing. */
static bool is_usable_source(const char *source, const char *given, bool alone)
{
	struct stat st;
	const bool absent = cs_source_is_path(source) && stat(source, &st) != 0;

	if (absent && errno == ENOENT && address_looks_like_url(given))
		report("cannot use the source's address: it needs two slashes after the colon");
	else if (absent && errno == ENOENT && alone)
		report("cannot open source '%s': No such file or directory (nor is it the prefix of a dataset in this cache; give SOURCE and PREFIX)",
		       source);
	else if (cs_source_is_path(source) && !absent && S_ISREG(st.st_mode) &&
		 !address_is_archive(source))
		report("cannot open source '%s': Not a directory, nor a .tar, .tar.gz, .tgz or .zip file",
		       source);
	else
		return true;
	return false;
}

/* Leaves the definition empty if there is no such dataset, or none that can be read. */
static bool read_known(struct cs_dataset *known, const struct cs_cache *cache, const char *prefix)
{
	char name[CS_NAME_MAX];
	int rc;

	cs_cache_name_of(name, prefix);
	rc = cs_dataset_read(known, cache, name);
	if (rc == -EBADMSG)
		report("cannot tell how '%s' was filled: %s (run 'larder verify --repair', or give its source and prefix again)",
		       prefix, cs_strerror(rc));
	else if (rc == -EPROTO)
		report_failed(rc, "open the dataset", prefix);
	return rc != -EBADMSG && rc != -EPROTO;
}

static bool resolve_prefix(char out[PATH_MAX], const char *operand, const char *source)
{
	if (address_is_path(operand))
		return !report_failed(path_canonical(out, operand), "resolve", operand);
	if (source_kind_of(operand)->address_has_prefix)
		return resolve_prefix(out, url_path(operand), source);
	report("cannot fill '%s' without a local path to serve it at (add one, such as /data/x)",
	       source);
	return false;
}

/* The link's new target is a new prefix, which takes over the settings of the last. */
static void inherit_settings(struct cs_dataset *known, const struct cs_cache *cache,
			     const char *link)
{
	if (link_find_dataset(known, cache, link))
		report("'%s' no longer leads to '%s', which stays cached ('larder rm' removes it)",
		       link, cs_definition_get(&known->definition, CS_KEY_PREFIX, NULL));
}

/* For a fill that is given only the prefix. Without a listing, it keeps to the listed source. */
static bool take_known_source(struct definer *definer, char source[PATH_MAX], bool lists)
{
	const char *listed = cs_definition_get(definer->known, CS_KEY_SOURCE, NULL);

	if (!definer->link || !cs_is_in_place(listed, definer->prefix))
		definer->link = cs_definition_get(definer->known, LINK_KEY, NULL);
	if (lists)
		return link_follow(source, definer->known);
	definer->source = listed;
	return true;
}

bool define_dataset(struct fill_request *request, const struct options *options)
{
	const char *operand = options->operands[0];
	const bool alone =
		options->operand_count == 1 && !source_kind_of(operand)->address_has_prefix;
	char source[PATH_MAX], prefix[PATH_MAX], link[PATH_MAX];
	struct cs_dataset known = { 0 };
	struct definer definer = { &request->definition, &known.definition, options, source,
				   prefix };
	bool is_known;

	if (!address_canonical(source, operand) ||
	    !resolve_prefix(prefix, options->operands[options->operand_count - 1], source))
		return false;
	/* Without a new listing, the options must stay those of the last one. */
	if ((alone || request->no_list) && !read_known(&known, request->cache, prefix))
		return false;
	request->by_prefix = alone;
	is_known = known.definition.length > 0;
	definer.link = link_find(link, operand) ? link : NULL;
	if (alone && is_known && !take_known_source(&definer, source, !request->no_list))
		return false;
	if (!is_usable_source(definer.source, operand, alone && !is_known))
		return false;
	if (alone && !is_known && definer.link)
		inherit_settings(&known, request->cache, link);
	return define(&definer) && check_paths(request->cache, definer.source, prefix);
}
