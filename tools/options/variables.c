#include "tools/options/variables.h"

#include <string.h>
#include <unistd.h>

#include "cachestore/host/read/pin.h"
#include "cachestore/host/runtime/job_stats.h"
#include "cachestore/host/runtime/miss_protocol.h"
#include "cachestore/host/runtime/prefixes.h"
#include "tools/cluster/wire.h"
#include "tools/source/http/http_source.h"
#include "tools/util/report.h"

static const char *const without_flags[] = { "LARDER_DISABLE",	  HTTP_SOURCE_TOKEN_VARIABLE,
					     CS_PIN_VARIABLE,	  CS_JOB_STATS_VARIABLE,
					     CS_JOB_VARIABLE,	  WIRE_TOKEN_VARIABLE,
					     CS_PREFIXES_VARIABLE };

/* Returns whether it is that very name. The start that all share would make any two look alike. */
static bool offer(struct suggestion *suggestion, const char *name, const char *known)
{
	suggestion_offer(suggestion, known + strlen(VARIABLE_START));
	return strcmp(name, known) == 0;
}

/* A slip in the start itself is found only where the rest is right. */
static bool is_meant_for_us(const char *name, const struct suggestion *rest)
{
	struct suggestion start = { name, strcspn(name, "_") };

	/* Kubernetes sets these for each Service, and one may well be called larder. */
	if (strstr(name, "_SERVICE_") || strstr(name, "_PORT"))
		return false;
	suggestion_offer(&start, "LARDER");
	return strncasecmp(name, VARIABLE_START, strlen(VARIABLE_START)) == 0 ||
	       (*start.best && start.distance == 1 && *rest->best && rest->distance == 0);
}

struct variable variable_classify(const char *setting)
{
	struct variable variable = { .kind = VARIABLE_KNOWN };
	const char *name = variable.name, *rest;
	char known[OPTION_VARIABLE_MAX];
	struct suggestion suggestion;

	snprintf(variable.name, sizeof(variable.name), "%.*s", (int)strcspn(setting, "="), setting);
	rest = strchr(name, '_') ? strchr(name, '_') + 1 : "";
	suggestion = (struct suggestion){ rest, strlen(rest) };
	for (; variable.option < OPTION_COUNT; variable.option++)
		if (option_has_variable(variable.option) &&
		    offer(&suggestion, name, option_variable(known, variable.option)))
			return variable;
	for (size_t i = 0; i < sizeof(without_flags) / sizeof(*without_flags); i++)
		if (offer(&suggestion, name, without_flags[i]))
			return variable;
	variable.kind = is_meant_for_us(name, &suggestion) ? VARIABLE_UNKNOWN : VARIABLE_FOREIGN;
	stpcpy(variable.meant, suggestion.best);
	return variable;
}

void variables_warn_of_typos(void)
{
	for (char **item = environ; *item; item++) {
		struct variable variable;

		if (strncasecmp(*item, VARIABLE_START, strlen(VARIABLE_START)) != 0)
			continue;
		variable = variable_classify(*item);
		if (variable.kind == VARIABLE_UNKNOWN && *variable.meant)
			report("warning: %s does nothing (did you mean " VARIABLE_START "%s?)",
			       variable.name, variable.meant);
	}
}
