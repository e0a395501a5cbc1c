/* Builds, escapes and checks http and https URLs. */
#ifndef TOOLS_NET_URL_H
#define TOOLS_NET_URL_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define URL_BASE_MAX PATH_MAX
/* This is enough for a base and two paths, in which every byte is escaped. */
#define URL_MAX (URL_BASE_MAX + 6 * PATH_MAX + 256)

/* A URL, or a form, that is being built. It is empty when `length` is 0. */
struct url {
	size_t length;
	bool overflowed; /* some text did not fit, or there was no memory to escape it */
	char text[URL_MAX];
};

/* url_start() empties the URL first. Both add `text` as it is, with no escaping. */
void url_start(struct url *url, const char *text);
void url_add(struct url *url, const char *text);
/* Both add text, and escape all but letters, digits and "-._~". A path also keeps its slashes. */
void url_add_path(struct url *url, const char *path);
void url_add_value(struct url *url, const char *value);

/*
 * Decodes the value of a form in place: each %XX becomes its byte, and each '+' a space. Returns
 * the new length, since a decoded byte may be a NUL.
 */
size_t url_decode(char *text);

/* Returns where the path starts in an http or https URL, which is its end if it has no path. */
const char *url_path(const char *url);
/*
 * Returns NULL if paths can be added to the URL, and it is safe to store and to show. Otherwise it
 * returns the reason, as a phrase such as "it has more than 4,095 bytes".
 */
const char *url_problem(const char *url);

#endif
