/*
 * The HTTP side of `larder serve`, on libmicrohttpd. A request is checked by its headers, in
 * check_headers(), before any of its body is read. Once the body is complete, the handler of its
 * route makes the response. All of that happens on the thread of its connection.
 */
#include "tools/serve/server.h"

#include <errno.h>
#include <microhttpd.h>
#include <openssl/crypto.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "cachestore/write/cache_admin.h"
#include "tools/serve/counters.h"
#include "tools/serve/entries.h"
#include "tools/util/parse.h"
#include "tools/util/report.h"

#define CONNECTIONS_MAX 4096
#define IDLE_SECONDS 60
#define HEADERS_MAX (64 << 10)
#define STACK_SIZE (1 << 20)
#define LISTING_BUFFER_SIZE (256 << 10)
/* The most that all responses with files may take at once. Beyond it, a request gets 503. */
#define RESPONSE_MEMORY_MAX (INT64_C(1) << 30)

/* The threads of all connections share this. */
struct server {
	struct server_settings settings; /* does not change */
	pthread_mutex_t describe_lock;	 /* is held during `settings.describe` */

	/* These are atomic. */
	struct counters counters;
	_Atomic int64_t response_memory;
	atomic_bool has_seen_cache;
};

struct response {
	unsigned status;
	struct MHD_Response
		*message; /* NULL if there was no memory; the connection is then closed */
};

/* This belongs to the thread of its connection. */
struct request {
	struct server *server;
	const struct route *route;
	int64_t response_memory; /* its part of the server's */
	size_t received, content_length;
	char body[];
};

struct route {
	const char *method, *path;
	bool takes_prefix; /* a dataset's prefix follows the path */
	bool is_public;	   /* it needs no token */
	size_t body_max;
	struct response (*handle)(struct request *request, const char *prefix);
};

static struct response with_header(struct response response, const char *name, const char *value)
{
	if (response.message)
		MHD_add_response_header(response.message, name, value);
	return response;
}

static struct response make_response(unsigned status, struct MHD_Response *message,
				     const char *type)
{
	const struct response response = { .status = status, .message = message };

	return with_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
}

/* `text` must be a constant. */
static struct response text_response(unsigned status, const char *text)
{
	struct MHD_Response *message =
		MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_PERSISTENT);

	return make_response(status, message, "text/plain");
}

/* Takes over `data`, which is from malloc(). */
static struct response buffer_response(char *data, size_t length, const char *type)
{
	struct MHD_Response *message =
		MHD_create_response_from_buffer(length, data, MHD_RESPMEM_MUST_FREE);

	if (!message)
		free(data);
	return make_response(200, message, type);
}

static struct response error_response(int rc)
{
	switch (-rc) {
	case EINVAL:
		return text_response(400, "the request is malformed\n");
	case ENOENT:
		return text_response(404, "there is no such dataset or route\n");
	case E2BIG:
		return text_response(
			413,
			"the limits are a body of 1 MiB, 1,024 files, 4 MiB of one and 8 MiB of all\n");
	case EBADMSG:
	case EPROTO:
		return text_response(422, "the dataset is damaged\n");
	default:
		return text_response(503, "the server is short of memory or descriptors\n");
	}
}

static struct response handle_health(struct request *request, const char *prefix)
{
	struct server *server = request->server;
	const int rc = cs_cache_check(server->settings.cache->dir);

	(void)prefix;
	if (rc == 0)
		server->has_seen_cache = true;
	/* A server may start before the first fill, so only a cache that vanishes is a fault. */
	if (rc == 0 || (rc == -ENOENT && !server->has_seen_cache))
		return text_response(200, "ok\n");
	return text_response(503, "the cache cannot be read\n");
}

static struct response handle_metrics(struct request *request, const char *prefix)
{
	struct server *server = request->server;
	char *text = NULL;
	size_t length = 0;
	FILE *stream = open_memstream(&text, &length);

	(void)prefix;
	if (!stream)
		return error_response(-ENOMEM);
	counters_print(stream, &server->counters);
	pthread_mutex_lock(&server->describe_lock);
	server->settings.describe(stream, server->settings.cache);
	pthread_mutex_unlock(&server->describe_lock);
	if (fclose(stream) != 0) {
		free(text);
		return error_response(-ENOMEM);
	}
	return buffer_response(text, length, "text/plain; version=0.0.4");
}

static ssize_t read_entries(void *entries, uint64_t position, char *out, size_t size)
{
	const ssize_t count = entries_read(entries, out, size);

	(void)position;
	if (count < 0) {
		report("cannot send a listing: its index is damaged (run 'larder verify --repair')");
		return MHD_CONTENT_READER_END_WITH_ERROR;
	}
	return count > 0 ? count : MHD_CONTENT_READER_END_OF_STREAM;
}

static void close_entries(void *entries)
{
	entries_close(entries);
}

static struct response handle_entries(struct request *request, const char *prefix)
{
	struct MHD_Response *message;
	struct entries *entries;
	struct exported *exported;
	const int rc = export_open(&exported, request->server->settings.cache, prefix);

	if (rc != 0)
		return error_response(rc);
	entries = entries_open(exported);
	if (!entries)
		return error_response(-ENOMEM);
	message = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, LISTING_BUFFER_SIZE,
						    read_entries, entries, close_entries);
	if (!message)
		entries_close(entries);
	return make_response(200, message, "application/octet-stream");
}

/* The memory counts against the limit until end_request(), even if this returns NULL. */
static char *allocate_response(struct request *request, size_t length)
{
	int64_t others;

	request->response_memory = (int64_t)length;
	others = atomic_fetch_add(&request->server->response_memory, request->response_memory);
	if (others + request->response_memory > RESPONSE_MEMORY_MAX)
		return NULL;
	return malloc(length);
}

static struct response respond_with_files(struct request *request, const char *prefix,
					  struct files *files)
{
	struct server *server = request->server;
	struct exported *exported;
	char *data;
	const int rc = export_open(&exported, server->settings.cache, prefix);

	if (rc != 0)
		return error_response(rc);
	data = allocate_response(request, files->response_length);
	if (!data) {
		export_close(exported);
		return error_response(-ENOMEM);
	}
	files_respond(files, exported, data);
	counters_add_files(&server->counters, files);
	export_close(exported);
	return buffer_response(data, files->response_length, "application/octet-stream");
}

static struct response handle_files(struct request *request, const char *prefix)
{
	struct response response;
	struct files files;
	const int rc = files_parse(&files, request->body, request->received);

	if (rc != 0)
		response = error_response(rc);
	else
		response = respond_with_files(request, prefix, &files);
	files_release(&files);
	return response;
}

static const struct route routes[] = {
	{ .method = "GET", .path = "/healthz", .is_public = true, .handle = handle_health },
	{ .method = "GET", .path = "/metrics", .handle = handle_metrics },
	{ .method = "GET", .path = WIRE_ENTRIES, .takes_prefix = true, .handle = handle_entries },
	{ .method = "POST",
	  .path = WIRE_FILES,
	  .takes_prefix = true,
	  .body_max = WIRE_REQUEST_MAX,
	  .handle = handle_files },
};

static bool matches_url(const struct route *route, const char *url)
{
	if (route->takes_prefix)
		return cs_path_within(url, route->path);
	return strcmp(url, route->path) == 0;
}

static const struct route *find_route(const char *url)
{
	for (size_t i = 0; i < sizeof(routes) / sizeof(*routes); i++)
		if (matches_url(&routes[i], url))
			return &routes[i];
	return NULL;
}

/* libmicrohttpd responds to HEAD by leaving the body out of the response to GET. */
static bool takes_method(const struct route *route, const char *method)
{
	if (strcmp(method, "HEAD") == 0)
		method = "GET";
	return strcmp(method, route->method) == 0;
}

static const char *find_header(struct MHD_Connection *connection, const char *name)
{
	return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static bool has_token(const struct server *server, struct MHD_Connection *connection)
{
	static const char scheme[] = "Bearer ";
	const char *given = find_header(connection, MHD_HTTP_HEADER_AUTHORIZATION);
	const char *token = server->settings.token;

	if (!given || strncasecmp(given, scheme, strlen(scheme)) != 0)
		return false;
	given += strlen(scheme);
	/* This comparison takes the same time however much of the token is right. */
	return strlen(given) == strlen(token) && CRYPTO_memcmp(given, token, strlen(token)) == 0;
}

/* Either sets `*out` to a new request, or leaves it alone and returns the refusal to be sent. */
static struct response check_headers(struct request **out, struct server *server,
				     struct MHD_Connection *connection, const char *url,
				     const char *method)
{
	const struct route *route = find_route(url);
	const bool is_public = route && route->is_public;
	const char *length_text = find_header(connection, MHD_HTTP_HEADER_CONTENT_LENGTH);
	struct request *request;
	uint64_t length = 0;

	/* The token is checked first, so that a client without it learns nothing of the routes. */
	if (!is_public && !has_token(server, connection))
		return with_header(text_response(401, "the token is missing or wrong\n"),
				   MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
	if (!route)
		return error_response(-ENOENT);
	if (!takes_method(route, method))
		return with_header(text_response(405, "the route does not take that method\n"),
				   MHD_HTTP_HEADER_ALLOW, route->method);
	if (find_header(connection, MHD_HTTP_HEADER_TRANSFER_ENCODING))
		return text_response(411, "a body needs a Content-Length\n");
	if (length_text && !parse_count(length_text, &length))
		return error_response(-EINVAL);
	if (length > route->body_max)
		return error_response(-E2BIG);

	request = malloc(sizeof(*request) + length);
	if (!request)
		return error_response(-ENOMEM);
	*request = (struct request){ .server = server, .route = route, .content_length = length };
	*out = request;
	return (struct response){ 0 };
}

static enum MHD_Result send_response(struct server *server, struct MHD_Connection *connection,
				     struct response response)
{
	enum MHD_Result result;

	if (!response.message)
		return MHD_NO;
	server->counters.responses[response.status]++;
	result = MHD_queue_response(connection, response.status, response.message);
	MHD_destroy_response(response.message);
	return result;
}

/* Setting `*length` to 0 tells libmicrohttpd that all of the data was taken. */
static enum MHD_Result receive_body(struct request *request, const char *data, size_t *length)
{
	if (*length > request->content_length - request->received)
		return MHD_NO;
	memcpy(request->body + request->received, data, *length);
	request->received += *length;
	*length = 0;
	return MHD_YES;
}

/*
 * libmicrohttpd calls this for the headers, then for each part of the body, and then once more with
 * no data. It keeps `*state` from one call to the next. MHD_NO closes the connection.
 */
static enum MHD_Result handle_request(void *server, struct MHD_Connection *connection,
				      const char *url, const char *method, const char *version,
				      const char *data, size_t *length, void **state)
{
	struct request *request = *state;
	struct response response;

	(void)version;
	if (!request) {
		response = check_headers(&request, server, connection, url, method);
		if (!request)
			return send_response(server, connection, response);
		*state = request;
		return MHD_YES;
	}
	if (*length > 0)
		return receive_body(request, data, length);
	response = request->route->handle(request, url + strlen(request->route->path));
	return send_response(server, connection, response);
}

/* libmicrohttpd calls this when the response has been sent, or the connection has ended. */
static void end_request(void *unused, struct MHD_Connection *connection, void **state,
			enum MHD_RequestTerminationCode why)
{
	struct request *request = *state;

	(void)unused, (void)connection, (void)why;
	if (request)
		request->server->response_memory -= request->response_memory;
	free(request);
	*state = NULL;
}

/* A URL with an escaped NUL becomes empty, so that it cannot pass for the part before the NUL. */
static size_t unescape(void *unused, struct MHD_Connection *connection, char *text)
{
	const size_t length = MHD_http_unescape(text);

	(void)unused, (void)connection;
	if (strlen(text) < length)
		*text = '\0';
	return strlen(text);
}

static bool start_daemon(struct server *server, int listener)
{
	const struct server_settings *settings = &server->settings;
	unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD;
	struct MHD_OptionItem options[] = {
		{ .option = MHD_OPTION_LISTEN_SOCKET, .value = listener },
		{ .option = MHD_OPTION_CONNECTION_LIMIT, .value = CONNECTIONS_MAX },
		{ .option = MHD_OPTION_CONNECTION_TIMEOUT, .value = IDLE_SECONDS },
		{ .option = MHD_OPTION_CONNECTION_MEMORY_LIMIT, .value = HEADERS_MAX },
		{ .option = MHD_OPTION_THREAD_STACK_SIZE, .value = STACK_SIZE },
		{ .option = MHD_OPTION_UNESCAPE_CALLBACK, .value = (intptr_t)unescape },
		{ .option = MHD_OPTION_NOTIFY_COMPLETED, .value = (intptr_t)end_request },
		/* Without TLS, the list ends here. */
		{ .option = settings->certificate ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END,
		  .ptr_value = (void *)settings->certificate },
		{ .option = MHD_OPTION_HTTPS_MEM_KEY, .ptr_value = (void *)settings->key },
		{ .option = MHD_OPTION_END },
	};

	if (settings->certificate)
		flags |= MHD_USE_TLS;
	return MHD_start_daemon(flags, 0, NULL, NULL, handle_request, server, MHD_OPTION_ARRAY,
				options, MHD_OPTION_END) != NULL;
}

bool server_start(const struct server_settings *settings, int listener)
{
	static struct server server = { .describe_lock = PTHREAD_MUTEX_INITIALIZER };

	server.settings = *settings;
	server.has_seen_cache = cs_cache_is_home(settings->cache->dir);
	if (start_daemon(&server, listener))
		return true;

	/* libmicrohttpd does not say what went wrong, so these are the likely causes. */
	if (!settings->certificate)
		report("cannot start the server (check the limits on threads and memory)");
	else if (MHD_is_feature_supported(MHD_FEATURE_TLS) != MHD_YES)
		report("cannot use TLS: this libmicrohttpd was built without it");
	else
		report("cannot use TLS: --tls-cert and --tls-key must be PEM files that belong together, and the key may have no password");
	return false;
}
