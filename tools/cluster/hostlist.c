#include "tools/cluster/hostlist.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATORS ", \t\r\n"
#define DIGITS_MAX 9
#define TOO_MANY "it names more than 1,024 hosts"

struct expansion {
	struct hostlist *list;
	const char *end; /* of the item */
	char text[HOST_TEXT_MAX + DIGITS_MAX];
};

static const char *expand(struct expansion *expansion, size_t length, const char *rest);

static const char *add_text(struct expansion *expansion, size_t length)
{
	struct hostlist *list = expansion->list;
	struct host host;
	const char *fault = host_parse(&host, expansion->text, length);

	if (fault)
		return fault;
	if (!*host.name || host.port == 0)
		return "each item needs a host, and a port cannot be 0";
	if (list->count == CS_POOL_MAX)
		return TOO_MANY;
	list->hosts[list->count++] = host;
	return NULL;
}

/* Returns how many digits it had, or 0 if it is no number. */
static int read_number(const char **text, unsigned long *out)
{
	const size_t digits = strspn(*text, "0123456789");

	*out = strtoul(*text, NULL, 10);
	*text += digits;
	return digits <= DIGITS_MAX ? (int)digits : 0;
}

/* `ranges` follows a bracket, and `rest` the one that closes it. */
static const char *expand_ranges(struct expansion *expansion, size_t length, const char *ranges,
				 const char *rest)
{
	const char *fault = NULL;

	while (!fault && ranges < rest) {
		unsigned long first, last;
		const int width = read_number(&ranges, &first);
		bool sound = width > 0;

		last = first;
		if (*ranges == '-') {
			ranges++;
			sound &= read_number(&ranges, &last) > 0;
		}
		if (!sound || last < first || (*ranges != ',' && *ranges != ']'))
			return "brackets hold numbers and rising ranges, as in [01-04,07]";
		ranges++;
		for (unsigned long number = first; !fault && number <= last; number++)
			fault = expand(
				expansion,
				length + sprintf(expansion->text + length, "%0*lu", width, number),
				rest);
	}
	return fault;
}

/* Goes on from `length` bytes of a name. Brackets with a colon in them are an IPv6 address's. */
static const char *expand(struct expansion *expansion, size_t length, const char *rest)
{
	for (; length < HOST_TEXT_MAX; expansion->text[length++] = *rest++) {
		const char *stop = rest + strcspn(rest, ":]");

		if (rest == expansion->end)
			return add_text(expansion, length);
		if (*rest == '[' && *stop == ']')
			return expand_ranges(expansion, length, rest + 1, stop + 1);
		if (*rest == '[' && !*stop)
			return "a bracket is not closed";
	}
	return "it is too long for a host";
}

static const char *end_of_item(const char *text)
{
	for (bool within = false; *text && (within || !strchr(SEPARATORS, *text)); text++)
		within = *text == '[' || (within && *text != ']');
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

const char *hostlist_parse(struct hostlist *out, const char *text, int usual_port)
{
	struct expansion expansion = { out };
	size_t count;

	for (out->count = 0; *(text += strspn(text, SEPARATORS)); text = expansion.end) {
		const char *fault;

		expansion.end = end_of_item(text);
		if ((fault = expand(&expansion, 0, text)))
			return fault;
	}
	if (out->count == 0)
		return "it names no host";
	count = out->count;
	if (out->hosts[count - 1].port > 0)
		usual_port = out->hosts[count - 1].port;
	out->count = 0;
	for (size_t i = 0; i < count; i++) {
		struct host host = out->hosts[i];

		host.port = host.port > 0 ? host.port : usual_port;
		hostlist_add(out, &host);
	}
	return NULL;
}
