/*
 * The command line. One table drives parsing, the environment and --help:
 * the flag --foo-bar is also the variable LARDER_FOO_BAR, and the flag wins.
 */
#ifndef TOOLS_OPTIONS_OPTIONS_H
#define TOOLS_OPTIONS_OPTIONS_H

#include <stdbool.h>
#include <stdio.h>

#include "tools/source/common/source.h"

enum option_id {
	OPTION_CACHE,
	OPTION_INCLUDE,
	OPTION_EXCLUDE,
	OPTION_MANIFEST,
	OPTION_UNPACK,
	OPTION_ENDPOINT_URL,
	OPTION_NO_SIGN_REQUEST,
	OPTION_REQUESTER_PAYS,
	OPTION_FOLLOW_LINKS,
	OPTION_LIVE,
	OPTION_IMMUTABLE,
	OPTION_MAX_SIZE,
	OPTION_CACHE_SIZE,
	OPTION_MIN_FREE,
	OPTION_SHARE,
	OPTION_PEERS,
	OPTION_NODE,
	OPTION_REQUIRE_COMPLETE,
	OPTION_ORDER,
	OPTION_FOLLOW,
	OPTION_WINDOW,
	OPTION_INDEX_ONLY,
	OPTION_NO_LIST,
	OPTION_FORCE,
	OPTION_JOBS,
	OPTION_MAX_RATE,
	OPTION_TIMEOUT,
	OPTION_PEER_TIMEOUT,
	OPTION_RETRIES,
	OPTION_IO,
	OPTION_PROGRESS_INTERVAL,
	OPTION_QUIET,
	OPTION_VERIFY,
	OPTION_ON_MISS,
	OPTION_MISS_TIMEOUT,
	OPTION_PIN,
	OPTION_REPORT,
	OPTION_IDLE,
	OPTION_FORGET_DRIVES,
	OPTION_REPAIR,
	OPTION_SOURCE,
	OPTION_WATCH,
	OPTION_INTERVAL,
	OPTION_PROMETHEUS,
	OPTION_UNCACHED,
	OPTION_RECURSIVE,
	OPTION_KIND,
	OPTION_NULL,
	OPTION_LISTEN,
	OPTION_TLS_CERT,
	OPTION_TLS_KEY,
	OPTION_CAPACITY,
	OPTION_BANDWIDTH,
	OPTION_FAIR,
	OPTION_LOG,
	OPTION_LOG_FILE,
	OPTION_PLAIN,
	OPTION_JSON,
	OPTION_HELP,
	OPTION_COUNT
};

enum option_scope {
	SCOPE_FILL = 1 << 0,
	SCOPE_JOB = 1 << 1, /* read by the shim or its agent, so `run` and `env` hand it on */
	SCOPE_RUN = 1 << 2,
	SCOPE_ENV = 1 << 3,
	SCOPE_ADMIN = 1 << 4, /* the commands that look after a cache */
	SCOPE_GC = 1 << 5,
	SCOPE_AGENT = 1 << 6, /* it has nobody to tell of a bad variable, so ignores that */
	SCOPE_VERIFY = 1 << 7,
	SCOPE_STATUS = 1 << 8,
	SCOPE_LS = 1 << 9,
	SCOPE_SERVE = 1 << 10,
	SCOPE_PLAN = 1 << 11,
};

/* The `number` of --on-miss. */
enum option_on_miss {
	ON_MISS_FETCH,
	ON_MISS_ERROR
};

#define OPTION_VARIABLE_MAX 48
#define OPTION_NONE "none" /* lifts a limit, or ends sharing */

struct option_value {
	const char *text; /* NULL if it was not given */
	double number;	  /* or the default; 0 or 1 for a switch, and the place of a choice */
	char **items;	  /* of an option that may be repeated, ended by NULL */
	bool is_flag;	  /* it came from the command line, and not from a variable */
};

struct options {
	struct option_value values[OPTION_COUNT];
	char **operands; /* ended by NULL */
	int operand_count;
};

/* `argv[0]` is the command's name. Reports what is wrong. Release it either way. */
bool options_parse(struct options *options, unsigned scope, int argc, char **argv);
void options_release(struct options *options);

static inline bool option_is_on(const struct options *options, enum option_id id)
{
	return options->values[id].number != 0;
}

/* Whether the command line itself asks for it. A switch that it turns off does not count. */
bool option_is_flagged(const struct options *options, enum option_id id);

const char *option_name(enum option_id id);
bool option_in_scope(enum option_id id, unsigned scope);
char *option_variable(char out[OPTION_VARIABLE_MAX], enum option_id id);

bool option_has_variable(enum option_id id);
/* Reports what is wrong with the value of its variable. True if there is none. */
bool option_check_variable(enum option_id id);
/* The same for a switch that has no flag. */
bool option_check_switch(const char *variable);

struct source_tuning options_tuning(const struct options *options);
/* As progress_start() takes it. */
double options_progress_interval(const struct options *options);
/* As given, which may be CS_UNLIMITED; or -1. */
int64_t options_cache_size(const struct options *options);
/* Adds a limit that was given to `definition`, as cs_limits_of() takes it. -E2BIG: that is full. */
int options_add_limit(const struct options *options, enum option_id id,
		      struct cs_definition *definition);

#endif
