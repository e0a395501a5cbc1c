/* What each option is. Private to options.c. */
#ifndef TOOLS_OPTIONS_OPTION_TABLE_H
#define TOOLS_OPTIONS_OPTION_TABLE_H

#include "tools/options/options.h"

enum option_kind {
	KIND_SWITCH,
	KIND_TEXT,
	KIND_LIST,
	KIND_INTEGER,
	KIND_REAL,
	KIND_SIZE,
	KIND_LIMIT,    /* a size, or OPTION_NONE */
	KIND_MIN_FREE, /* a size, a percentage, or OPTION_NONE */
	KIND_DURATION,
	KIND_CHOICE
};

struct option_spec {
	const char *name;
	unsigned scope;
	enum option_kind kind;
	const char *argument; /* for a choice, the words, the first being the default */
	const char *help;
	double default_number, min, max;
	bool flag_only; /* it shapes one command's output, so a variable would surprise scripts */
	bool once;	/* it names an input, so a second would not be taken for a correction */
};

extern const struct option_spec option_specs[OPTION_COUNT];

#endif
