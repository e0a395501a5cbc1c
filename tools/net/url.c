/* Builds URLs in a buffer of fixed size. Libraries escape, unescape and parse them. */
#include "tools/net/url.h"

#include <curl/curl.h>
#include <microhttpd.h>
#include <string.h>

void url_add(struct url *url, const char *text)
{
	const size_t length = strlen(text);

	if (length >= sizeof(url->text) - url->length)
		url->overflowed = true;
	if (url->overflowed)
		return;
	memcpy(url->text + url->length, text, length + 1);
	url->length += length;
}

void url_start(struct url *url, const char *text)
{
	url->length = 0;
	url->overflowed = false;
	url->text[0] = '\0';
	url_add(url, text);
}

static void add_escaped(struct url *url, const char *text, size_t length)
{
	char *escaped;

	/* libcurl takes a length of 0 to mean the whole string. */
	if (length == 0)
		return;
	escaped = curl_easy_escape(NULL, text, (int)length);
	if (escaped)
		url_add(url, escaped);
	else
		url->overflowed = true;
	curl_free(escaped);
}

void url_add_path(struct url *url, const char *path)
{
	/* libcurl would escape the slashes too, so it is given one name at a time. */
	for (const char *slash = strchr(path, '/'); slash; slash = strchr(path, '/')) {
		add_escaped(url, path, slash - path);
		url_add(url, "/");
		path = slash + 1;
	}
	url_add_value(url, path);
}

void url_add_value(struct url *url, const char *value)
{
	add_escaped(url, value, strlen(value));
}

size_t url_decode(char *text)
{
	for (char *plus = strchr(text, '+'); plus; plus = strchr(plus, '+'))
		*plus = ' ';
	/* Unlike libcurl's decoder, this one works in place, and so cannot run out of memory. */
	return MHD_http_unescape(text);
}

const char *url_path(const char *url)
{
	return strchrnul(strstr(url, "://") + strlen("://"), '/');
}

static bool is_well_formed(const char *url)
{
	CURLU *parsed = curl_url();
	const bool is_valid = parsed && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK;
	/* libcurl accepts "http:///a", and takes "a" for the host. */
	const bool has_host = url_path(url)[-1] != '/';

	curl_url_cleanup(parsed);
	return is_valid && has_host;
}

const char *url_problem(const char *url)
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
	if (!is_well_formed(url))
		return "it is malformed; write a space as %20";
	return NULL;
}
