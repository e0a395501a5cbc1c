/* The one format in which commands print JSON: a single line, in ASCII. */
#include "tools/cli/output/json_line.h"

#include <stdio.h>

#include "tools/util/report.h"

#define SIGNIFICANT_DIGITS 6

bool print_json_line(json_t *value)
{
	if (!value) {
		report("out of memory");
		return false;
	}
	/* These writes are not checked here, because main() checks stdout before it exits. */
	json_dumpf(value, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(SIGNIFICANT_DIGITS));
	putchar('\n');
	json_decref(value);
	return true;
}
