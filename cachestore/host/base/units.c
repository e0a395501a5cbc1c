#include "cachestore/host/base/units.h"

#include <stdint.h>
#include <string.h>

const char *cs_parse_decimal(const char *text, double *out)
{
	bool has_point = false, has_digits = false;
	double digits = 0, scale = 1;

	for (; (*text >= '0' && *text <= '9') || (*text == '.' && !has_point); text++) {
		if (*text == '.') {
			has_point = true;
			continue;
		}
		has_digits = true;
		digits = 10 * digits + (*text - '0');
		scale *= has_point ? 10 : 1;
	}
	*out = digits / scale;
	return has_digits ? text : NULL;
}

bool cs_parse_size(const char *text, double *out)
{
	static const char units[] = "KkMmGgTtPpEe";
	const char *unit;

	text = cs_parse_decimal(text, out);
	if (!text)
		return false;
	if (*text && strcmp(text, "B") != 0) {
		unit = strchr(units, *text++);
		if (!unit || (*text && strcmp(text, "iB") != 0 && strcmp(text, "B") != 0))
			return false;
		for (long power = (unit - units) / 2; power >= 0; power--)
			*out *= *text == 'B' ? 1000 : 1024;
	}
	return *out < (double)INT64_MAX;
}

bool cs_parse_percent(const char *text, double *out)
{
	text = cs_parse_decimal(text, out);
	return text && strcmp(text, "%") == 0 && *out <= 100;
}
