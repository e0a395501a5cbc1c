#include "tools/options/option_rules.h"

#include <string.h>

#include "tools/util/report.h"

struct clash {
	enum option_id flag, other;
	const char *value; /* that the other has; NULL for a switch */
};

static const struct clash clashes[] = {
	{ OPTION_PLAIN, OPTION_JSON },
	{ OPTION_NULL, OPTION_JSON },
	{ OPTION_PROGRESS_INTERVAL, OPTION_QUIET },
	{ OPTION_FORCE, OPTION_NO_LIST },
	{ OPTION_LOG_FILE, OPTION_LOG, "off" },
	{ OPTION_MISS_TIMEOUT, OPTION_ON_MISS, "error" },
	{ OPTION_MAX_RATE, OPTION_ON_MISS, "error" },
	{ OPTION_PEER_TIMEOUT, OPTION_ON_MISS, "error" },
	{ OPTION_CACHE_SIZE, OPTION_ON_MISS, "error" },
	{ OPTION_MIN_FREE, OPTION_ON_MISS, "error" },
};

static const enum option_id fetch_flags[] = { OPTION_JOBS, OPTION_MAX_RATE, OPTION_TIMEOUT,
					      OPTION_PEER_TIMEOUT, OPTION_RETRIES };

static bool is_avoided(const struct options *options, const struct clash *clash)
{
	if (!option_is_flagged(options, clash->flag) || !option_is_flagged(options, clash->other) ||
	    (clash->value && strcasecmp(options->values[clash->other].text, clash->value) != 0))
		return true;
	report("--%s does not go with --%s%s%s", option_name(clash->flag),
	       option_name(clash->other), clash->value ? " " : "", clash->value ?: "");
	return false;
}

static bool verify_needs_no_source(const struct options *options)
{
	for (size_t i = 0; i < sizeof(fetch_flags) / sizeof(*fetch_flags); i++) {
		if (option_is_flagged(options, fetch_flags[i])) {
			report("--%s needs --source or --repair: without those, nothing is fetched",
			       option_name(fetch_flags[i]));
			return false;
		}
	}
	return true;
}

bool option_rules_check(const struct options *options, unsigned scope)
{
	for (size_t i = 0; i < sizeof(clashes) / sizeof(*clashes); i++)
		if (!is_avoided(options, &clashes[i]))
			return false;
	if (option_is_flagged(options, OPTION_WINDOW) && !option_is_on(options, OPTION_FOLLOW)) {
		report("--window needs --follow");
		return false;
	}
	return !(scope & SCOPE_VERIFY) || option_is_on(options, OPTION_SOURCE) ||
	       option_is_on(options, OPTION_REPAIR) || verify_needs_no_source(options);
}
