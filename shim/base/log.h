/*
 * The shim's messages, which go to stderr or to LARDER_LOG_FILE. Each is one line, and is written
 * with one system call, so the lines of several processes do not mix. Any byte that is not
 * printable ASCII is escaped. These calls are safe anywhere, even in a signal handler.
 */
#ifndef SHIM_BASE_LOG_H
#define SHIM_BASE_LOG_H

#include "shim/base/config.h"

/* Writes a warning, unless LARDER_LOG is "off". */
void log_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Writes a line with the process's id. Call it through log_debug(). */
void log_debug_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Says what the shim has decided, if LARDER_LOG is "debug". Otherwise no argument is evaluated. */
#define log_debug(...)                                                                             \
	do {                                                                                       \
		if (config.log == CONFIG_LOG_DEBUG)                                                \
			log_debug_line(__VA_ARGS__);                                               \
	} while (0)

#endif
