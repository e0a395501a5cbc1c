/*
 * Parses numbers with units, as people type them and as spreadsheets save them in any locale:
 * "1,5 TB", "2.5E+08" or "80 ms". What could mean two things is refused.
 */
#ifndef TOOLS_PLAN_AMOUNT_H
#define TOOLS_PLAN_AMOUNT_H

#define AMOUNT_TEXT_MAX 64
#define AMOUNT_LIMIT 0x1p63 /* every amount is less than this, and so fits an int64_t */

enum amount_kind {
	AMOUNT_COUNT,
	AMOUNT_BYTES,
	AMOUNT_RATE, /* bytes a second */
	AMOUNT_SECONDS
};

/* What is known of an amount before it is parsed. All but `kind` may be zero. */
struct amount_style {
	enum amount_kind kind;
	const char *unit; /* applies to a number that has no unit of its own */
	char separator;	  /* of the table that the amount is in, which hints at its locale */
	unsigned *commas; /* records how that table has used commas so far; it starts as 0 */
};

/*
 * Gives the amount in bytes, seconds or the like, which is never negative. Returns NULL, or what is
 * wrong, as a phrase such as "is not a number".
 */
const char *amount_parse(const char *text, const struct amount_style *style, double *out);
/*
 * Returns how many bytes, seconds or the like one `unit` is: 1 if it is empty, and 0 if it is not a
 * unit of that kind. This is in amount_unit.c.
 */
double amount_unit(const char *unit, enum amount_kind kind);

#endif
