#ifndef TOOLS_NET_URL_H
#define TOOLS_NET_URL_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define URL_BASE_MAX PATH_MAX
/* Enough for a base and two paths, in which every byte is escaped. */
#define URL_MAX (URL_BASE_MAX + 6 * PATH_MAX + 256)

/* Text of bounded length. Empty when `length` is 0. What does not fit sets `overflowed`. */
struct url {
	size_t length;
	bool overflowed;
	char text[URL_MAX];
};

void url_start(struct url *url, const char *text);
void url_add(struct url *url, const char *text);
/* Escapes all but letters, digits and "-._~", and in a path also keeps slashes. */
void url_add_path(struct url *url, const char *path);
void url_add_value(struct url *url, const char *value);

/* Undoes the escapes of a form's value, in place. Returns the length, since it may hold a NUL. */
size_t url_decode(char *text);

/* Where the host ends in an http or https URL. */
const char *url_path(const char *url);
/*
 * Why a URL cannot have paths added to it, or may not be stored and shown, as a phrase like "it has
 * a query"; or NULL.
 */
const char *url_fault(const char *url);

#endif
