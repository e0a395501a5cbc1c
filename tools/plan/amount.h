/* Numbers with units, as people type them and spreadsheets save them: "1,5 TB", "2.5E+08", "80 ms".
 */
#ifndef TOOLS_PLAN_AMOUNT_H
#define TOOLS_PLAN_AMOUNT_H

enum amount_kind {
	AMOUNT_COUNT,
	AMOUNT_BYTES,
	AMOUNT_RATE, /* bytes a second */
	AMOUNT_SECONDS
};

struct amount_style {
	enum amount_kind kind;
	const char *unit; /* of a number that has none; may be NULL */
	char separator;	  /* of the table that it is from, which hints at its locale; or 0 */
	unsigned *commas; /* how that table has used them so far, at first 0; may be NULL */
};

/* Returns NULL with *out from 0 to below 2^63, or what is wrong, like "has an unknown unit". */
const char *amount_parse(const char *text, const struct amount_style *style, double *out);
/* The bytes, seconds or the like in one `unit`, which may be empty. 0 if it is not of that kind. */
double amount_unit(const char *unit, enum amount_kind kind);

#endif
