/* Recognises Larder's environment variables, and mistyped attempts at them. */
#ifndef TOOLS_OPTIONS_VARIABLES_H
#define TOOLS_OPTIONS_VARIABLES_H

#include "tools/options/options.h"
#include "tools/util/suggest.h"

#define VARIABLE_START "LARDER_"
#define VARIABLE_DISABLE "LARDER_DISABLE"

enum variable_kind {
	VARIABLE_FOREIGN, /* it has nothing to do with Larder */
	VARIABLE_KNOWN,
	VARIABLE_UNKNOWN /* it seems to be meant for Larder, which has no such variable */
};

struct variable {
	char name[256];
	enum variable_kind kind;
	enum option_id option; /* the option that it sets, or OPTION_COUNT if there is none */
	/* For an unknown variable, the closest known name without VARIABLE_START, or "". */
	char suggestion[SUGGEST_WORD_MAX];
};

/* `setting` is an item of the environment, of the form NAME=value. */
struct variable variable_classify(const char *setting);

/* Warns of each unknown LARDER_ variable in the environment that is close to a known one. */
void variables_warn_of_typos(void);

#endif
