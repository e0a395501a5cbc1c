/*
 * One HTTP request at a time, on a libcurl handle that is used again and again.
 *
 * No text that a server sent, and no URL that it redirected to, gets into `why`: either may hold a
 * secret.
 */
#ifndef TOOLS_NET_HTTP_H
#define TOOLS_NET_HTTP_H

#include <curl/curl.h>
#include <stdbool.h>
#include <stdint.h>

#include "tools/net/url.h"

#define HTTP_FIELD_MAX 256
#define HTTP_WHY_MAX 160

enum http_method {
	HTTP_GET,
	HTTP_HEAD,
	HTTP_PUT,
	HTTP_POST
};

struct http_settings {
	double timeout;	       /* seconds of silence */
	const char *ca_bundle; /* or NULL, for the usual variables and then the system's */
	bool follow_redirects;
	bool direct; /* never through a proxy */
};

/* Numbers that the server did not give are -1, and texts are empty. */
struct http_reply {
	long status;
	int64_t length;
	int64_t range_first, range_last, range_total;
	time_t modified, date;
	double retry_after;
	char etag[HTTP_FIELD_MAX]; /* as http_bare_etag() gives it */
	char region[HTTP_FIELD_MAX];
};

struct http {
	CURL *easy;
	const struct http_settings *settings;
	struct curl_slist *headers, *connect_to;

	/* Set these after http_begin(), if need be. */
	size_t body_max;
	/* Takes the body of a 2xx reply. An error ends the request, and is its result. */
	int (*receive)(struct http *http, const char *data, size_t length);
	/* Called as each reply starts to arrive. */
	void (*answered)(struct http *http);

	struct http_reply reply;
	char *body; /* what `receive` did not take, with a NUL added; NULL if there was none */
	size_t body_length, header_bytes;
	double received_at;
	int error;
	char why[HTTP_WHY_MAX];
};

/* Safe to repeat. http_init() calls it. */
void http_start_library(void);

/* `settings` must outlive it. After an error, its requests fail. Release it either way. */
int http_init(struct http *http, const struct http_settings *settings);
void http_release(struct http *http);

/* Errors of these are kept for the request's end. */
void http_begin(struct http *http, enum http_method method, const struct url *url);
void http_header(struct http *http, const char *name, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void http_set_form(struct http *http, const char *form);
/* The data is not copied. */
void http_set_body(struct http *http, const void *data, size_t length);
/* This and each later request must be over in so many seconds. */
void http_set_deadline(struct http *http, double seconds);
/* It goes to `address`, HOST:PORT, whatever the URL's host. */
void http_connect_to(struct http *http, const char *address);
/* The token does not follow a redirect to another scheme, host or port. */
void http_set_bearer(struct http *http, const char *token);

/* Once a reply has started: our end of its connection, and where redirects led, or NULL. */
uint16_t http_local_port(const struct http *http);
const char *http_redirected_to(const struct http *http);

/* Has the connection closed when this request is over. */
void http_retire_connection(struct http *http);

/*
 * Makes the request, and waits. 0 means that a whole reply came, of any status. Otherwise `why` is
 * set, and the error is one that may pass, -EKEYREJECTED for a matter of TLS, or what `receive`
 * returned.
 */
int http_perform(struct http *http);

/* The two halves of that, for an event loop. */
int http_ready(struct http *http);
int http_end(struct http *http, CURLcode code);
bool http_is_stalled(const struct http *http);

static inline bool http_succeeded(const struct http *http)
{
	return http->reply.status / 100 == 2;
}

/* Copies an ETag without its quotes and "W/". One that could not go in a header becomes empty. */
void http_bare_etag(char out[HTTP_FIELD_MAX], const char *etag);

#endif
