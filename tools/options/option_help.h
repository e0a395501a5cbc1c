/* The part of a command's --help that comes from the option table. */
#ifndef TOOLS_OPTIONS_OPTION_HELP_H
#define TOOLS_OPTIONS_OPTION_HELP_H

/* Prints on stdout the options that are in `scope`, and then how their values can be given. */
void option_help_print(unsigned scope);

#endif
