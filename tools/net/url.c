#include "tools/net/url.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

static void add_bytes(struct url *url, const char *bytes, size_t length)
{
	url->overflowed |= length >= sizeof(url->text) - url->length;
	if (url->overflowed)
		return;
	*(char *)mempcpy(url->text + url->length, bytes, length) = '\0';
	url->length += length;
}

void url_start(struct url *url, const char *text)
{
	url->length = 0;
	url->overflowed = false;
	url->text[0] = '\0';
	url_add(url, text);
}

void url_add(struct url *url, const char *text)
{
	add_bytes(url, text, strlen(text));
}

static void add_escaped(struct url *url, const char *text, const char *kept)
{
	static const char hex[] = "0123456789ABCDEF";

	for (; *text; text++) {
		const unsigned char byte = *text;

		if (isalnum(byte) || strchr(kept, byte))
			add_bytes(url, text, 1);
		else
			add_bytes(url, (const char[]){ '%', hex[byte >> 4], hex[byte & 15] }, 3);
	}
}

void url_add_path(struct url *url, const char *path)
{
	add_escaped(url, path, "-._~/");
}

void url_add_value(struct url *url, const char *value)
{
	add_escaped(url, value, "-._~");
}

size_t url_decode(char *text)
{
	char *out = text;

	for (const char *in = text; *in; in++) {
		if (*in == '%' && isxdigit((unsigned char)in[1]) &&
		    isxdigit((unsigned char)in[2])) {
			*out++ = (char)strtol((const char[]){ in[1], in[2], '\0' }, NULL, 16);
			in += 2;
		} else {
			*out++ = (char)(*in == '+' ? ' ' : *in);
		}
	}
	*out = '\0';
	return out - text;
}

const char *url_path(const char *url)
{
	return strchrnul(strstr(url, "://") + strlen("://"), '/');
}

static bool is_well_formed(const char *url)
{
	CURLU *parsed = curl_url();
	bool valid = parsed && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK;

	curl_url_cleanup(parsed);
	return valid && url_path(url)[-1] != '/';
}

const char *url_fault(const char *url)
{
	if (strncasecmp(url, "http://", strlen("http://")) != 0 &&
	    strncasecmp(url, "https://", strlen("https://")) != 0)
		return "it does not start with http:// or https://";
	if (strlen(url) >= URL_BASE_MAX)
		return "it has more than 4,095 bytes";
	if (memchr(url, '@', url_path(url) - url))
		return "it has a user name or password, which would be stored in the cache";
	if (strpbrk(url, "?#"))
		return "it has a query or a fragment, which would be stored in the cache";
	return is_well_formed(url) ? NULL : "it is malformed; write a space as %20";
}
