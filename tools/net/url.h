/* Builds, escapes and checks http and https URLs. */
#ifndef TOOLS_NET_URL_H
#define TOOLS_NET_URL_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define URL_BASE_MAX PATH_MAX
/* Enough for a base and two paths, in which every byte is escaped. */
#define URL_MAX (URL_BASE_MAX + 6 * PATH_MAX + 256)

/* A URL, or a form, that is being built. It is empty when `length` is 0. */
struct url {
	size_t length;
	bool overflowed; /* some text did not fit, or there was no memory to escape it */
	char text[URL_MAX];
};

/* Both take `text` as it is. */
void url_start(struct url *url, const char *text);
void url_add(struct url *url, const char *text);
/* Both escape all but letters, digits and "-._~". A path also keeps its slashes. */
void url_add_path(struct url *url, const char *path);
void url_add_value(struct url *url, const char *value);

/*
 * Decodes the value of a form in place: each %XX becomes its byte, and each '+' a space. Returns
 * the new length, since a decoded byte may be a NUL.
 */
size_t url_decode(char *text);

/* Where the host ends in an http or https URL. */
const char *url_path(const char *url);
/*
 * Why a URL cannot have paths added to it, or may not be stored and shown, as a phrase like "it has
 * a query"; or NULL.
 */
const char *url_fault(const char *url);

#endif
