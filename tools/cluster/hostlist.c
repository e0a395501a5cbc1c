/*
 * Expands a list of hosts, one item at a time. An item's characters are copied into a name until a
 * bracket is met. The rest of the item is then expanded recursively, once for each number in the
 * bracket. The functions that return a string return NULL, or what is wrong.
 */
#include "tools/cluster/hostlist.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATORS ", \t\r\n"
#define DIGITS_MAX 9

struct expansion {
	struct hostlist *list;
	const char *item_end;
	char name[HOST_TEXT_MAX + DIGITS_MAX]; /* the host so far, without a NUL */
};

/* One part of a bracket, such as "01-04" or "07". */
struct range {
	unsigned long first, last;
	int width; /* numbers are padded with zeros to as many digits as `first` was given with */
};

static const char *expand(struct expansion *expansion, size_t length, const char *rest);

static const char *add_name(struct expansion *expansion, size_t length)
{
	struct hostlist *list = expansion->list;
	struct host host;
	const char *problem = host_parse(&host, expansion->name, length);

	if (problem)
		return problem;
	if (!*host.name || host.port == 0)
		return "each item needs a host, and a port cannot be 0";
	if (list->count == CS_POOL_MAX)
		return "it names more than 1,024 hosts";
	list->hosts[list->count++] = host;
	return NULL;
}

/* Moves `*text` past a number. Returns its count of digits, or 0 if it has none or too many. */
static int read_number(const char **text, unsigned long *out)
{
	const size_t digits = strspn(*text, "0123456789");

	*out = strtoul(*text, NULL, 10);
	*text += digits;
	return digits <= DIGITS_MAX ? (int)digits : 0;
}

/* Moves `*text` past a range, and past the comma or bracket that ends it. */
static bool read_range(const char **text, struct range *out)
{
	out->width = read_number(text, &out->first);
	if (out->width == 0)
		return false;
	out->last = out->first;
	if (**text == '-') {
		(*text)++;
		if (read_number(text, &out->last) == 0)
			return false;
	}
	if (out->last < out->first || (**text != ',' && **text != ']'))
		return false;
	(*text)++;
	return true;
}

/* `ranges` is the text after an opening bracket, and `rest` is the text after the closing one. */
static const char *expand_bracket(struct expansion *expansion, size_t length, const char *ranges,
				  const char *rest)
{
	while (ranges < rest) {
		struct range range;

		if (!read_range(&ranges, &range))
			return "brackets must hold numbers or ascending ranges, as in [01-04,07]";
		for (unsigned long number = range.first; number <= range.last; number++) {
			const int digits =
				sprintf(expansion->name + length, "%0*lu", range.width, number);
			const char *problem = expand(expansion, length + digits, rest);

			if (problem)
				return problem;
		}
	}
	return NULL;
}

/* Adds each host that is made of the first `length` bytes of the name, and then of `rest`. */
static const char *expand(struct expansion *expansion, size_t length, const char *rest)
{
	while (length < HOST_TEXT_MAX) {
		if (rest == expansion->item_end)
			return add_name(expansion, length);
		if (*rest == '[') {
			/* Brackets with a colon in them enclose an IPv6 address, and are copied. */
			const char *stop = rest + strcspn(rest, ":]");

			if (*stop == ']')
				return expand_bracket(expansion, length, rest + 1, stop + 1);
			if (*stop == '\0')
				return "a bracket is not closed";
		}
		expansion->name[length++] = *rest++;
	}
	return "it is too long for a host";
}

/* An item ends at the first separator that is not in brackets. */
static const char *end_of_item(const char *text)
{
	bool in_brackets = false;

	for (; *text; text++) {
		if (*text == '[')
			in_brackets = true;
		else if (*text == ']')
			in_brackets = false;
		else if (!in_brackets && strchr(SEPARATORS, *text))
			break;
	}
	return text;
}

bool hostlist_add(struct hostlist *list, const struct host *host)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->hosts[i].port == host->port &&
		    strcmp(list->hosts[i].name, host->name) == 0)
			return true;
	if (list->count == CS_POOL_MAX)
		return false;
	list->hosts[list->count++] = *host;
	return true;
}

/* Duplicates show only once every host has its port, so this builds the list again, in place. */
static void set_ports_and_drop_duplicates(struct hostlist *list, int default_port)
{
	const size_t count = list->count;

	if (list->hosts[count - 1].port > 0)
		default_port = list->hosts[count - 1].port;
	list->count = 0;
	for (size_t i = 0; i < count; i++) {
		struct host host = list->hosts[i];

		if (host.port <= 0)
			host.port = default_port;
		hostlist_add(list, &host);
	}
}

const char *hostlist_parse(struct hostlist *out, const char *text, int default_port)
{
	struct expansion expansion = { .list = out };

	out->count = 0;
	text += strspn(text, SEPARATORS);
	while (*text) {
		const char *problem;

		expansion.item_end = end_of_item(text);
		problem = expand(&expansion, 0, text);
		if (problem)
			return problem;
		text = expansion.item_end + strspn(expansion.item_end, SEPARATORS);
	}
	if (out->count == 0)
		return "it names no host";
	set_ports_and_drop_duplicates(out, default_port);
	return NULL;
}
