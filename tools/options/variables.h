/* Tells Larder's variables from slips of the pen. */
#ifndef TOOLS_OPTIONS_VARIABLES_H
#define TOOLS_OPTIONS_VARIABLES_H

#include "tools/options/options.h"
#include "tools/util/suggest.h"

#define VARIABLE_START "LARDER_"

struct variable {
	char name[256];
	enum {
		VARIABLE_FOREIGN,
		VARIABLE_KNOWN,
		VARIABLE_UNKNOWN
	} kind;
	enum option_id option;	      /* of a known one; OPTION_COUNT if it has no flag */
	char meant[SUGGEST_WORD_MAX]; /* for an unknown one, without the start; or "" */
};

/* `setting` is NAME=value. */
struct variable variable_classify(const char *setting);
/* Warns of each in the environment that is close to one of ours. */
void variables_warn_of_typos(void);

#endif
