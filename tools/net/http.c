#include "tools/net/http.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "tools/util/clock.h"
#include "tools/util/parse.h"
#include "tools/util/text.h"

#define DEFAULT_BODY_MAX (64 << 10)
#define RECEIVE_BUFFER (256L << 10)
#define REDIRECTS_MAX 10L
#define CONNECT_SECONDS_MAX 5.0
#define HEADER_BYTES_MAX (256 << 10)
#define HEADER_LINE_MAX 512 /* of those that are read */

static const struct http_reply no_reply = { 0, -1, -1, -1, -1, -1, -1 };

static int fail(struct http *http, int rc, const char *why)
{
	if (http->error == 0) {
		http->error = rc;
		snprintf(http->why, sizeof(http->why), "%s", why);
	}
	return http->error;
}

void http_bare_etag(char out[HTTP_FIELD_MAX], const char *etag)
{
	size_t length;

	if (strncmp(etag, "W/\"", strlen("W/\"")) == 0)
		etag += strlen("W/");
	length = strlen(etag);
	if (length >= 2 && etag[0] == '"' && etag[length - 1] == '"') {
		etag++;
		length -= 2;
	}
	for (size_t i = 0; i < length; i++)
		if ((unsigned char)etag[i] < ' ' || length >= HTTP_FIELD_MAX)
			length = 0;
	*(char *)mempcpy(out, etag, length) = '\0';
}

static int64_t count_or_unknown(const char *text)
{
	uint64_t count;

	return text && parse_count(text, &count) ? (int64_t)count : -1;
}

/* "bytes FIRST-LAST/TOTAL", where a star may stand for either side of the slash. */
static void read_range(struct http_reply *reply, char *value)
{
	char *range;

	strsep(&value, " =");
	range = strsep(&value, "/");
	reply->range_first = count_or_unknown(strsep(&range, "-"));
	reply->range_last = count_or_unknown(range);
	reply->range_total = count_or_unknown(value);
}

/* Seconds, or a date. */
static double seconds_to_wait(const char *value)
{
	const int64_t seconds = count_or_unknown(value);
	const time_t date = seconds < 0 ? curl_getdate(value, NULL) : -1;

	return date < 0 ? (double)seconds : MAX(difftime(date, time(NULL)), 0);
}

static void read_field(struct http_reply *reply, const char *name, char *value)
{
	if (strcasecmp(name, "Content-Length") == 0)
		reply->length = count_or_unknown(value);
	else if (strcasecmp(name, "Content-Range") == 0)
		read_range(reply, value);
	else if (strcasecmp(name, "ETag") == 0)
		http_bare_etag(reply->etag, value);
	else if (strcasecmp(name, "Last-Modified") == 0)
		reply->modified = curl_getdate(value, NULL);
	else if (strcasecmp(name, "Date") == 0 && reply->status / 100 != 2)
		reply->date = curl_getdate(value, NULL);
	else if (strcasecmp(name, "Retry-After") == 0)
		reply->retry_after = seconds_to_wait(value);
	else if (strcasecmp(name, "x-amz-bucket-region") == 0)
		snprintf(reply->region, sizeof(reply->region), "%s", value);
}

/* A redirect may lead neither away from TLS, nor to a scheme such as file://. */
static void limit_redirects(CURL *easy, const char *from)
{
	const bool secure = strncasecmp(from, "https", strlen("https")) == 0;

#if CURL_AT_LEAST_VERSION(7, 85, 0)
	curl_easy_setopt(easy, CURLOPT_REDIR_PROTOCOLS_STR, secure ? "https" : "http,https");
#else
	curl_easy_setopt(easy, CURLOPT_REDIR_PROTOCOLS,
			 (long)(CURLPROTO_HTTPS | (secure ? 0 : CURLPROTO_HTTP)));
#endif
}

static void start_reply(struct http *http)
{
	char *scheme = NULL;

	http->reply = no_reply;
	curl_easy_getinfo(http->easy, CURLINFO_RESPONSE_CODE, &http->reply.status);
	curl_easy_getinfo(http->easy, CURLINFO_SCHEME, &scheme);
	if (http->reply.status / 100 == 3)
		limit_redirects(http->easy, scheme ?: "https");
	/* Another connection may reach a server that is in better health. */
	if (http->reply.status >= 500 || http->reply.status == 429 || http->reply.status == 408 ||
	    http->reply.status == 400)
		http_retire_connection(http);
	if (http->answered)
		http->answered(http);
}

static size_t receive_header(char *data, size_t size, size_t length, void *arg)
{
	char line[HEADER_LINE_MAX], *value, *end;
	struct http *http = arg;

	(void)size;
	http->received_at = clock_now();
	http->header_bytes += length;
	if (http->header_bytes > HEADER_BYTES_MAX) {
		fail(http, -EMSGSIZE, "the reply has more than 256 KiB of headers");
		return 0;
	}
	if (length > strlen("HTTP/") && memcmp(data, "HTTP/", strlen("HTTP/")) == 0)
		start_reply(http);
	if (length >= sizeof(line))
		return length;
	end = mempcpy(line, data, length);
	while (end > line && (unsigned char)end[-1] <= ' ')
		end--;
	*end = '\0';
	value = strchr(line, ':');
	if (value) {
		*value++ = '\0';
		read_field(&http->reply, line, value + strspn(value, " \t"));
	}
	return length;
}

static int buffer_body(struct http *http, const char *data, size_t length)
{
	char *body;

	if (length > http->body_max - http->body_length)
		return fail(http, -EMSGSIZE, "the reply is longer than any that is expected");
	body = realloc(http->body, http->body_length + length + 1);
	if (!body)
		return fail(http, -ENOMEM, "out of memory");
	*(char *)mempcpy(body + http->body_length, data, length) = '\0';
	http->body = body;
	http->body_length += length;
	return 0;
}

static size_t receive_body(char *data, size_t size, size_t length, void *arg)
{
	struct http *http = arg;
	int rc = http->receive && http_succeeded(http) ? http->receive(http, data, length)
						       : buffer_body(http, data, length);

	(void)size;
	http->received_at = clock_now();
	if (rc < 0)
		fail(http, rc, "");
	return rc < 0 ? 0 : length;
}

bool http_is_stalled(const struct http *http)
{
	return clock_now() > http->received_at + http->settings->timeout;
}

static int check_stall(void *arg, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
	(void)a, (void)b, (void)c, (void)d;
	return http_is_stalled(arg);
}

/* NULL if libcurl's own will do. One that was built elsewhere, as for the tarball, names none here.
 */
static const char *system_ca_bundle(void)
{
	static const char *const usual[] = { "/etc/ssl/certs/ca-certificates.crt",
					     "/etc/pki/tls/certs/ca-bundle.crt",
					     "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem" };
	const char *own = curl_version_info(CURLVERSION_NOW)->cainfo;

	for (size_t i = 0; own && access(own, R_OK) != 0 && i < sizeof(usual) / sizeof(*usual); i++)
		if (access(usual[i], R_OK) == 0)
			return usual[i];
	return NULL;
}

/* The curl program reads these variables, but its library does not. */
static void set_ca_certificates(CURL *easy, const char *bundle)
{
	bundle = bundle ?: text_variable("CURL_CA_BUNDLE") ?: text_variable("SSL_CERT_FILE");
	bundle = bundle ?: system_ca_bundle();
	if (bundle)
		curl_easy_setopt(easy, CURLOPT_CAINFO, bundle);
	if (bundle || text_variable("SSL_CERT_DIR"))
		curl_easy_setopt(easy, CURLOPT_CAPATH, text_variable("SSL_CERT_DIR"));
}

static void start_library(void)
{
	curl_global_init(CURL_GLOBAL_DEFAULT);
}

void http_start_library(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start_library);
}

int http_init(struct http *http, const struct http_settings *settings)
{
	CURL *easy;

	http_start_library();
	easy = curl_easy_init();
	*http = (struct http){ .easy = easy, .settings = settings };
	if (!easy)
		return -ENOMEM;
	curl_easy_setopt(easy, CURLOPT_PRIVATE, http);
	curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, receive_header);
	curl_easy_setopt(easy, CURLOPT_HEADERDATA, http);
	curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive_body);
	curl_easy_setopt(easy, CURLOPT_WRITEDATA, http);
	curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, check_stall);
	curl_easy_setopt(easy, CURLOPT_XFERINFODATA, http);
	curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(easy, CURLOPT_USERAGENT, "larder");
	curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, RECEIVE_BUFFER);
	/* HTTP/2 would put every request on one connection, and so on one network path. */
	curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
	curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
	curl_easy_setopt(easy, CURLOPT_DNS_SHUFFLE_ADDRESSES, 1L);
	curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, (long)settings->follow_redirects);
	curl_easy_setopt(easy, CURLOPT_MAXREDIRS, REDIRECTS_MAX);
	curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS,
			 (long)(1000 * MIN(settings->timeout, CONNECT_SECONDS_MAX)));
	if (settings->direct)
		curl_easy_setopt(easy, CURLOPT_PROXY, "");
	set_ca_certificates(easy, settings->ca_bundle);
	return 0;
}

static void reset_request(struct http *http)
{
	curl_slist_free_all(http->headers);
	curl_slist_free_all(http->connect_to);
	free(http->body);
	*http = (struct http){ .easy = http->easy, .settings = http->settings, .reply = no_reply };
}

void http_release(struct http *http)
{
	curl_easy_cleanup(http->easy);
	reset_request(http);
}

void http_begin(struct http *http, enum http_method method, const struct url *url)
{
	CURL *easy = http->easy;

	reset_request(http);
	http->body_max = DEFAULT_BODY_MAX;
	if (!easy)
		fail(http, -ENOMEM, "out of memory");
	curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
	curl_easy_setopt(easy, CURLOPT_NOBODY, (long)(method == HTTP_HEAD));
	curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method == HTTP_PUT ? "PUT" : NULL);
	curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 0L);
	if (method == HTTP_PUT)
		http_header(http, "Content-Length", "0");
	if (url->overflowed || curl_easy_setopt(easy, CURLOPT_URL, url->text) != CURLE_OK)
		fail(http, -ENAMETOOLONG, "the URL is too long");
}

void http_header(struct http *http, const char *name, const char *format, ...)
{
	struct curl_slist *headers = NULL;
	char *value, *line;
	va_list args;

	va_start(args, format);
	if (vasprintf(&value, format, args) < 0)
		value = NULL;
	va_end(args);
	if (value && strpbrk(value, "\r\n")) {
		fail(http, -EINVAL, "a key or token has a line break in it");
	} else if (value && asprintf(&line, "%s: %s", name, value) >= 0) {
		headers = curl_slist_append(http->headers, line);
		free(line);
	}
	free(value);
	if (headers)
		http->headers = headers;
	else
		fail(http, -ENOMEM, "out of memory");
}

void http_set_form(struct http *http, const char *form)
{
	if (curl_easy_setopt(http->easy, CURLOPT_COPYPOSTFIELDS, form) != CURLE_OK)
		fail(http, -ENOMEM, "out of memory");
}

void http_set_body(struct http *http, const void *data, size_t length)
{
	curl_easy_setopt(http->easy, CURLOPT_POSTFIELDSIZE, (long)length);
	curl_easy_setopt(http->easy, CURLOPT_POSTFIELDS, data);
	http_header(http, "Content-Type", "application/octet-stream");
	/* libcurl would spend a round trip on asking whether it may send. */
	http_header(http, "Expect", "%s", "");
}

void http_set_deadline(struct http *http, double seconds)
{
	curl_easy_setopt(http->easy, CURLOPT_TIMEOUT_MS, (long)(1000 * seconds));
}

void http_connect_to(struct http *http, const char *address)
{
	char rule[HTTP_FIELD_MAX + sizeof(":::65535")];

	snprintf(rule, sizeof(rule), "::%s", address);
	http->connect_to = curl_slist_append(http->connect_to, rule);
	if (!http->connect_to)
		fail(http, -ENOMEM, "out of memory");
}

void http_set_bearer(struct http *http, const char *token)
{
	curl_easy_setopt(http->easy, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
	if (curl_easy_setopt(http->easy, CURLOPT_XOAUTH2_BEARER, token) != CURLE_OK)
		fail(http, -ENOMEM, "out of memory");
}

uint16_t http_local_port(const struct http *http)
{
	long port = 0;

	curl_easy_getinfo(http->easy, CURLINFO_LOCAL_PORT, &port);
	return (uint16_t)port;
}

const char *http_redirected_to(const struct http *http)
{
	char *url = NULL;
	long count = 0;

	curl_easy_getinfo(http->easy, CURLINFO_REDIRECT_COUNT, &count);
	if (count > 0)
		curl_easy_getinfo(http->easy, CURLINFO_EFFECTIVE_URL, &url);
	return url;
}

void http_retire_connection(struct http *http)
{
	curl_easy_setopt(http->easy, CURLOPT_FORBID_REUSE, 1L);
}

int http_ready(struct http *http)
{
	curl_easy_setopt(http->easy, CURLOPT_HTTPHEADER, http->headers);
	curl_easy_setopt(http->easy, CURLOPT_CONNECT_TO, http->connect_to);
	http->received_at = clock_now();
	return http->error;
}

static int fail_to_connect(struct http *http)
{
	char why[HTTP_WHY_MAX];
	long error = 0;

	curl_easy_getinfo(http->easy, CURLINFO_OS_ERRNO, &error);
	snprintf(why, sizeof(why), "cannot connect to the server or its proxy: %s",
		 strerror(error ? (int)error : ECONNREFUSED));
	return fail(http, -ECONNREFUSED, why);
}

static int fail_in_tunnel(struct http *http, long status)
{
	char why[HTTP_WHY_MAX];

	snprintf(why, sizeof(why), "the proxy answered HTTP %ld", status);
	return fail(http, -ECONNREFUSED, why);
}

int http_end(struct http *http, CURLcode code)
{
	long tunnel = 0;

	/* The start of an error page is all that is needed of it. */
	if (http->error == -EMSGSIZE && http->body_length > 0 && !http_succeeded(http))
		return 0;
	if (http->error < 0 || code == CURLE_OK)
		return http->error;
	curl_easy_getinfo(http->easy, CURLINFO_HTTP_CONNECTCODE, &tunnel);
	if (tunnel >= 300)
		return fail_in_tunnel(http, tunnel);
	switch (code) {
	case CURLE_COULDNT_RESOLVE_HOST:
		return fail(http, -EHOSTUNREACH, "the server's name is unknown");
	case CURLE_COULDNT_RESOLVE_PROXY:
		return fail(http, -EHOSTUNREACH, "the proxy's name is unknown");
	case CURLE_COULDNT_CONNECT:
		return fail_to_connect(http);
	case CURLE_OPERATION_TIMEDOUT:
		return fail(http, -ETIMEDOUT,
			    http->reply.status ? "the reply took too long"
					       : "connecting timed out");
	case CURLE_ABORTED_BY_CALLBACK:
		return fail(http, -ETIMEDOUT, "the server went silent (see --timeout)");
	case CURLE_PARTIAL_FILE:
		return fail(http, -ECONNRESET, "the reply was cut short");
	case CURLE_SSL_CONNECT_ERROR:
		return fail(http, -ECONNREFUSED, "the TLS handshake failed (does it speak HTTPS?)");
	case CURLE_PEER_FAILED_VERIFICATION:
		return fail(
			http, -EKEYREJECTED,
			"the server's certificate is not trusted, or is for another name "
			"(the first of AWS_CA_BUNDLE, CURL_CA_BUNDLE and SSL_CERT_FILE counts)");
	case CURLE_SSL_CACERT_BADFILE:
		return fail(http, -EKEYREJECTED,
			    "cannot read the trusted certificates (check AWS_CA_BUNDLE, "
			    "CURL_CA_BUNDLE and SSL_CERT_FILE)");
	case CURLE_TOO_MANY_REDIRECTS:
		return fail(http, -ELOOP, "it redirects more than 10 times");
	case CURLE_UNSUPPORTED_PROTOCOL:
		if (http->reply.status / 100 == 3)
			return fail(http, -EPERM, "it redirects to a less safe protocol");
		return fail(http, -ECONNRESET, "the reply is not HTTP");
	default:
		return fail(http, -ECONNRESET, curl_easy_strerror(code));
	}
}

int http_perform(struct http *http)
{
	if (http_ready(http) < 0)
		return http->error;
	curl_easy_setopt(http->easy, CURLOPT_NOPROGRESS, 0L);
	return http_end(http, curl_easy_perform(http->easy));
}
