/*
 * Parses the value of one option. It is private to this folder.
 *
 * Each function that returns false has reported why. `label` is what that message calls the option:
 * either its flag or its variable, whichever the user gave.
 */
#ifndef TOOLS_OPTIONS_OPTION_VALUE_H
#define TOOLS_OPTIONS_OPTION_VALUE_H

#include "tools/options/option_table.h"

/* Replaces the value, or adds an item if it is a list. `text` must outlive the value. */
bool option_value_set(struct option_value *value, const struct option_spec *spec, const char *text,
		      const char *label);
/* Adds a copy of the `length` bytes at `text` to a list. */
bool option_value_add_item(struct option_value *value, const char *text, size_t length);
void option_value_release(struct option_value *value);

#endif
