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
#define SILENCE_SECONDS 60
#define HEADERS_MAX (64 << 10)
#define STACK_SIZE (1 << 20)
#define STREAM_BLOCK (256 << 10)
#define REPLY_MEMORY_MAX (INT64_C(1) << 30)

struct server {
	struct server_settings settings;
	struct counters counters;
	_Atomic int64_t reply_memory;
	atomic_bool has_seen_cache;
	pthread_mutex_t describing;
};

struct reply {
	unsigned status;
	struct MHD_Response *response; /* NULL if there was no memory */
};

struct request {
	struct server *server;
	const struct route *route;
	int64_t reply_memory;
	size_t length, room;
	char body[];
};

struct route {
	const char *method, *path;
	bool takes_prefix, is_public;
	struct reply (*answer)(struct request *request, const char *prefix);
};

static struct reply typed(unsigned status, struct MHD_Response *response, const char *type)
{
	if (response)
		MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
	return (struct reply){ status, response };
}

static struct reply plain(unsigned status, const char *text)
{
	return typed(
		status,
		MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_PERSISTENT),
		"text/plain");
}

/* Takes over `data`. */
static struct reply allocated(char *data, size_t length, const char *type)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(length, data, MHD_RESPMEM_MUST_FREE);

	if (!response)
		free(data);
	return typed(200, response, type);
}

static struct reply refusal(int rc)
{
	switch (-rc) {
	case EINVAL:
		return plain(400, "the request is malformed\n");
	case ENOENT:
		return plain(404, "there is no such dataset or route\n");
	case E2BIG:
		return plain(
			413,
			"the limits are a body of 1 MiB, 1,024 files, 4 MiB of one and 8 MiB of all\n");
	case EBADMSG:
	case EPROTO:
		return plain(422, "the dataset is damaged\n");
	default:
		return plain(503, "the server is short of memory or descriptors\n");
	}
}

static struct reply handle_health(struct request *request, const char *prefix)
{
	struct server *server = request->server;
	const int rc = cs_cache_check(server->settings.cache->dir);

	(void)prefix;
	if (rc == 0)
		server->has_seen_cache = true;
	/* A server may well start before the first fill. */
	return rc == 0 || (rc == -ENOENT && !server->has_seen_cache)
		       ? plain(200, "ok\n")
		       : plain(503, "the cache cannot be read\n");
}

static struct reply handle_metrics(struct request *request, const char *prefix)
{
	struct server *server = request->server;
	char *text = NULL;
	size_t length = 0;
	FILE *stream = open_memstream(&text, &length);

	(void)prefix;
	if (!stream)
		return refusal(-ENOMEM);
	counters_print(stream, &server->counters);
	pthread_mutex_lock(&server->describing);
	server->settings.describe(stream, server->settings.cache);
	pthread_mutex_unlock(&server->describing);
	if (fclose(stream) == 0)
		return allocated(text, length, "text/plain; version=0.0.4");
	free(text);
	return refusal(-ENOMEM);
}

static ssize_t read_entries(void *entries, uint64_t position, char *out, size_t room)
{
	const ssize_t n = entries_read(entries, out, room);

	(void)position;
	if (n < 0)
		report("cannot send a listing: its index is damaged (run 'larder verify --repair')");
	return n < 0 ? MHD_CONTENT_READER_END_WITH_ERROR : n ?: MHD_CONTENT_READER_END_OF_STREAM;
}

static void close_entries(void *entries)
{
	entries_close(entries);
}

static struct reply handle_entries(struct request *request, const char *prefix)
{
	struct MHD_Response *response;
	struct entries *entries;
	struct exported *exported;
	const int rc = export_open(&exported, request->server->settings.cache, prefix);

	if (rc != 0 || !(entries = entries_open(exported)))
		return refusal(rc ?: -ENOMEM);
	response = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK, read_entries,
						     entries, close_entries);
	if (!response)
		entries_close(entries);
	return typed(200, response, "application/octet-stream");
}

static char *allocate_reply(struct request *request, size_t length)
{
	const int64_t before = atomic_fetch_add(&request->server->reply_memory,
						request->reply_memory = (int64_t)length);

	return before + request->reply_memory <= REPLY_MEMORY_MAX ? malloc(length) : NULL;
}

static struct reply handle_files(struct request *request, const char *prefix)
{
	struct server *server = request->server;
	struct exported *exported = NULL;
	struct files files;
	const int rc = files_parse(&files, request->body, request->length)
			       ?: export_open(&exported, server->settings.cache, prefix);
	char *data = rc == 0 ? allocate_reply(request, files.reply_length) : NULL;

	if (data) {
		files_respond(&files, exported, data);
		counters_add_files(&server->counters, &files);
	}
	export_close(exported);
	files_release(&files);
	return data ? allocated(data, files.reply_length, "application/octet-stream")
		    : refusal(rc ?: -ENOMEM);
}

static const struct route *find_route(const char *url)
{
	static const struct route routes[] = {
		{ "GET", "/healthz", .is_public = true, .answer = handle_health },
		{ "GET", "/metrics", .answer = handle_metrics },
		{ "GET", WIRE_ENTRIES, .takes_prefix = true, .answer = handle_entries },
		{ "POST", WIRE_FILES, .takes_prefix = true, .answer = handle_files },
	};

	for (const struct route *route = routes; route < routes + sizeof(routes) / sizeof(*routes);
	     route++)
		if (route->takes_prefix ? cs_path_within(url, route->path)
					: strcmp(url, route->path) == 0)
			return route;
	return NULL;
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
	return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static bool has_token(const struct server *server, struct MHD_Connection *connection)
{
	static const char scheme[] = "Bearer ";
	const char *given = header(connection, MHD_HTTP_HEADER_AUTHORIZATION),
		   *token = server->settings.token;

	return given && strncasecmp(given, scheme, strlen(scheme)) == 0 &&
	       strlen(given) == strlen(scheme) + strlen(token) &&
	       CRYPTO_memcmp(given + strlen(scheme), token, strlen(token)) == 0;
}

static struct reply with_header(struct reply reply, const char *name, const char *value)
{
	if (reply.response)
		MHD_add_response_header(reply.response, name, value);
	return reply;
}

/* Judges a request by its headers, before any of its body is read. A status of 0 lets it in. */
static struct reply admit(struct request **out, struct server *server,
			  struct MHD_Connection *connection, const char *url, const char *method)
{
	const struct route *route = find_route(url);
	uint64_t length;

	if (!(route && route->is_public) && !has_token(server, connection))
		return with_header(plain(401, "the token is missing or wrong\n"),
				   MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
	if (!route)
		return refusal(-ENOENT);
	if (strcmp(strcmp(method, "HEAD") == 0 ? "GET" : method, route->method) != 0)
		return with_header(plain(405, "the route does not take that method\n"),
				   MHD_HTTP_HEADER_ALLOW, route->method);
	if (header(connection, MHD_HTTP_HEADER_TRANSFER_ENCODING))
		return plain(411, "a body needs a Content-Length\n");
	if (!parse_count(header(connection, MHD_HTTP_HEADER_CONTENT_LENGTH) ?: "0", &length))
		return refusal(-EINVAL);
	if (length > (route->answer == handle_files ? WIRE_REQUEST_MAX : 0))
		return refusal(-E2BIG);
	*out = malloc(sizeof(**out) + length);
	if (!*out)
		return refusal(-ENOMEM);
	**out = (struct request){ server, route, .room = length };
	return (struct reply){ 0 };
}

static enum MHD_Result send_reply(struct server *server, struct MHD_Connection *connection,
				  struct reply reply)
{
	enum MHD_Result result;

	if (!reply.response)
		return MHD_NO;
	server->counters.replies[reply.status]++;
	result = MHD_queue_response(connection, reply.status, reply.response);
	MHD_destroy_response(reply.response);
	return result;
}

/* Called for the headers, for each part of the body, and once more. */
static enum MHD_Result handle(void *server, struct MHD_Connection *connection, const char *url,
			      const char *method, const char *version, const char *data,
			      size_t *length, void **state)
{
	struct request *request = *state;

	(void)version;
	if (!request) {
		const struct reply reply = admit(&request, server, connection, url, method);

		*state = request;
		return reply.status ? send_reply(server, connection, reply) : MHD_YES;
	}
	if (*length == 0)
		return send_reply(
			server, connection,
			request->route->answer(request, url + strlen(request->route->path)));
	if (*length > request->room - request->length)
		return MHD_NO;
	memcpy(request->body + request->length, data, *length);
	request->length += *length;
	*length = 0;
	return MHD_YES;
}

static void forget(void *unused, struct MHD_Connection *connection, void **state,
		   enum MHD_RequestTerminationCode why)
{
	struct request *request = *state;

	(void)unused, (void)connection, (void)why;
	if (request)
		request->server->reply_memory -= request->reply_memory;
	free(request);
	*state = NULL;
}

/* A URL with a NUL in it must not pass for the part before that. */
static size_t unescape(void *unused, struct MHD_Connection *connection, char *text)
{
	const size_t length = MHD_http_unescape(text);

	(void)unused, (void)connection;
	if (strlen(text) < length)
		*text = '\0';
	return strlen(text);
}

bool server_start(const struct server_settings *settings, int listener)
{
	static struct server server = { .describing = PTHREAD_MUTEX_INITIALIZER };
	const bool secure = settings->certificate;
	struct MHD_OptionItem options[] = {
		{ MHD_OPTION_LISTEN_SOCKET, listener },
		{ MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX },
		{ MHD_OPTION_CONNECTION_TIMEOUT, SILENCE_SECONDS },
		{ MHD_OPTION_CONNECTION_MEMORY_LIMIT, HEADERS_MAX },
		{ MHD_OPTION_THREAD_STACK_SIZE, STACK_SIZE },
		{ MHD_OPTION_UNESCAPE_CALLBACK, (intptr_t)unescape },
		{ MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)forget },
		{ secure ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0,
		  (void *)settings->certificate },
		{ MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)settings->key },
		{ MHD_OPTION_END },
	};

	server.settings = *settings;
	server.has_seen_cache = cs_cache_is_home(settings->cache->dir);
	if (MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
				     (secure ? MHD_USE_TLS : 0),
			     0, NULL, NULL, handle, &server, MHD_OPTION_ARRAY, options,
			     MHD_OPTION_END))
		return true;
	if (secure && MHD_is_feature_supported(MHD_FEATURE_TLS) != MHD_YES)
		report("cannot speak TLS: this libmicrohttpd was built without it");
	else
		report(secure ? "cannot speak TLS: --tls-cert and --tls-key must be PEM files that belong together, and the key may have no password"
			      : "cannot start the server (check the limits on threads and memory)");
	return false;
}
