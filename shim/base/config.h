/* The shim's settings, read from the environment once. */
#ifndef SHIM_BASE_CONFIG_H
#define SHIM_BASE_CONFIG_H

#include "cachestore/host/read/cache.h"
#include "cachestore/host/runtime/job_stats.h"

enum config_log {
	CONFIG_LOG_WARN,
	CONFIG_LOG_DEBUG,
	CONFIG_LOG_OFF
};

struct config {
	bool enabled;
	bool verify;
	bool immutable;
	bool misses_fail;
	bool is_default_cache;
	unsigned miss_timeout;		/* whole seconds */
	const char *pins;		/* as cs_pin_find() takes them */
	const char *mapped;		/* as cs_prefixes_next() takes them */
	struct cs_job_stats *job_stats; /* or NULL */
	enum config_log log;
	struct cs_cache cache;
	char log_file[CS_PATH_MAX]; /* "" for stderr */
};

extern struct config config;

/* Call with the lock. A bad value gets a warning and the default. */
void config_load(void);

#endif
