/* The commands of `larder`, each in a file of its own. */
#ifndef TOOLS_CLI_COMMAND_H
#define TOOLS_CLI_COMMAND_H

#include <jansson.h>

#include "tools/options/options.h"

#define EXIT_USAGE 2

struct command {
	const char *name;
	const char *operands;
	const char *summary; /* NULL for one that is not for users */
	const char *details; /* more of the help, with an example */
	unsigned scope;
	int min_operands, max_operands;
	int usage_status; /* the exit status for a wrong command line */
	/* Returns the exit status. */
	int (*run)(const struct options *options);
};

extern const struct command command_fill, command_run, command_env, command_status, command_evict,
	command_rm, command_gc, command_ls, command_verify, command_doctor, command_serve,
	command_plan, command_agent;

/* Readies the process to write to a cache, and to have many requests in flight. */
void command_prepare_process(void);

/* Prints a line of JSON, and releases it. NULL stands for a failed allocation. */
bool command_print_json(json_t *value);

#endif
