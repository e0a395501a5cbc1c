/* One-line reports, each written whole. Safe anywhere; control characters are escaped. */
#ifndef SHIM_BASE_LOG_H
#define SHIM_BASE_LOG_H

#include "shim/base/config.h"

void log_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_debug_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define log_debug(...)                                                                             \
	do {                                                                                       \
		if (config.log == CONFIG_LOG_DEBUG)                                                \
			log_debug_line(__VA_ARGS__);                                               \
	} while (0)

#endif
