/* Parses numbers, sizes and percentages. strtod() would depend on the host program's locale. */
#include "cachestore/host/base/units.h"

#include <stdint.h>
#include <string.h>

const char *cs_parse_decimal(const char *text, double *out)
{
	bool has_point = false, has_digits = false;
	double digits = 0, scale = 1;

	for (;; text++) {
		if (*text == '.' && !has_point) {
			has_point = true;
			continue;
		}
		if (*text < '0' || *text > '9')
			break;
		has_digits = true;
		digits = 10 * digits + (*text - '0');
		if (has_point)
			scale *= 10;
	}
	*out = digits / scale;
	return has_digits ? text : NULL;
}

/* Multiplies `*size` by a unit such as "G", "GiB" or "GB". Returns false if it is no such unit. */
static bool apply_unit(double *size, const char *unit)
{
	/* Each power has two letters here, since either case is accepted. */
	static const char letters[] = "KkMmGgTtPpEe";
	const char *letter, *suffix;
	int base;

	if (*unit == '\0' || strcmp(unit, "B") == 0)
		return true;
	letter = strchr(letters, *unit);
	if (!letter)
		return false;

	suffix = unit + 1;
	if (*suffix == '\0' || strcmp(suffix, "iB") == 0)
		base = 1024;
	else if (strcmp(suffix, "B") == 0)
		base = 1000;
	else
		return false;

	for (long power = (letter - letters) / 2 + 1; power > 0; power--)
		*size *= base;
	return true;
}

bool cs_parse_size(const char *text, double *out)
{
	const char *unit = cs_parse_decimal(text, out);

	if (!unit || !apply_unit(out, unit))
		return false;
	return *out < (double)INT64_MAX;
}

bool cs_parse_percent(const char *text, double *out)
{
	text = cs_parse_decimal(text, out);
	return text && strcmp(text, "%") == 0 && *out <= 100;
}
