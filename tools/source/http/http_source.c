/*
 * A plain web server as a source. A file's URL is the source's address with the file's path added.
 * HTTP has no listing, so the names come from a manifest.
 */
#include "tools/source/http/http_source.h"

#include <stdlib.h>
#include <string.h>

#include "tools/source/common/kind.h"
#include "tools/source/web/web.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

struct http_source {
	struct web web;
	char *token; /* or NULL */
};

/*
 * The request has no If-Match, since a redirect may lead to a server that has other ETags. The
 * response's ETag is checked in any case.
 */
static void begin_request(struct web *web, struct web_request *request, enum http_method method,
			  const struct fetch *fetch)
{
	const struct http_source *server = (const struct http_source *)web;
	struct url url;

	url_start(&url, web->source.name);
	url_add(&url, "/");
	url_add_path(&url, fetch->path);
	http_begin(&request->http, method, &url);
	http_header(&request->http, "Accept-Encoding", "identity");
	if (server->token)
		http_set_bearer(&request->http, server->token);
}

static int explain_refusal(struct web *web, struct web_request *request, int rc)
{
	const struct http_source *server = (const struct http_source *)web;
	const long status = request->http.reply.status;
	const char *hint = "a token can go in " HTTP_SOURCE_TOKEN_VARIABLE;

	if (status != 401 && status != 403)
		return rc;
	if (server->token)
		hint = "is " HTTP_SOURCE_TOKEN_VARIABLE " right?";
	/* If no request has been accepted yet, the token is at fault and not one file. */
	if (status == 401 && !web->has_succeeded)
		rc = SOURCE_FATAL;
	return web_fail(request, rc, "access denied (HTTP %ld; %s)", status, hint);
}

static void http_source_close(struct source *source)
{
	struct http_source *server = (struct http_source *)source;

	free(server->token);
	free(server);
}

/* Takes the token from the environment, if there is one. It reports its errors. */
static int read_token(struct http_source *server)
{
	const char *token = text_getenv(HTTP_SOURCE_TOKEN_VARIABLE);

	if (!token)
		return 0;
	server->token = strdup(token);
	if (!server->token) {
		report_failed(-ENOMEM, "open source", server->web.source.name);
		return -ENOMEM;
	}
	text_trim(server->token);
	if (!text_is_printable(server->token)) {
		report("cannot use " HTTP_SOURCE_TOKEN_VARIABLE
		       ": it has a control character in it");
		return -EINVAL;
	}
	return 0;
}

static int http_source_open(struct source **out, const char *url,
			    const struct cs_definition *definition,
			    const struct source_tuning *tuning)
{
	struct http_source *server = calloc(1, sizeof(*server));
	int rc;

	(void)definition;
	if (!server) {
		report_failed(-ENOMEM, "open source", url);
		return -ENOMEM;
	}
	web_init(&server->web, url, tuning);
	server->web.source.close = http_source_close;
	server->web.settings.follow_redirects = true;
	server->web.begin = begin_request;
	server->web.explain = explain_refusal;
	rc = read_token(server);
	if (rc < 0) {
		http_source_close(&server->web.source);
		return rc;
	}
	*out = &server->web.source;
	return 0;
}

const struct source_kind http_source_kind = {
	.name = "HTTP",
	.schemes = { "http", "https" },
	.address_problem = url_problem,
	.address_is_file = source_url_has_path,
	.address_is_escaped = true,
	.manifest = SOURCE_MANIFEST_REQUIRED,
	.remedy = "check the network and the server, and " HTTP_SOURCE_TOKEN_VARIABLE
		  " if it needs one",
	.open = http_source_open,
};
