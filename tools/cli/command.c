#include "tools/cli/command.h"

#include "tools/util/report.h"

bool command_print_json(json_t *value)
{
	if (!value) {
		report("out of memory");
		return false;
	}
	/* A failed write shows when stdout is flushed. */
	json_dumpf(value, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
	putchar('\n');
	json_decref(value);
	return true;
}
