#include "tools/source/http/http_source.h"

#include <stdlib.h>
#include <string.h>

#include "tools/source/common/kind.h"
#include "tools/source/web/web.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

struct site {
	struct web web;
	char *token; /* or NULL */
};

static void begin(struct web *web, struct web_request *request, enum http_method method,
		  const struct fetch *fetch)
{
	const struct site *site = (const struct site *)web;
	struct url url;

	url_start(&url, web->source.name);
	url_add(&url, "/");
	url_add_path(&url, fetch->path);
	http_begin(&request->http, method, &url);
	/*
	 * No If-Match: a redirect may lead to a server that has other ETags. The reply's is
	 * checked.
	 */
	http_header(&request->http, "Accept-Encoding", "identity");
	if (site->token)
		http_set_bearer(&request->http, site->token);
}

static int explain(struct web *web, struct web_request *request, int rc)
{
	const struct site *site = (const struct site *)web;
	const long status = request->http.reply.status;

	if (status == 401 || status == 403)
		snprintf(request->why, sizeof(request->why), "access denied (HTTP %ld; %s)", status,
			 site->token ? "is " HTTP_SOURCE_TOKEN_VARIABLE " right?"
				     : "a token can go in " HTTP_SOURCE_TOKEN_VARIABLE);
	return status == 401 && !web->accepted ? SOURCE_FATAL : rc;
}

static void site_close(struct source *source)
{
	free(((struct site *)source)->token);
	free(source);
}

static int http_source_open(struct source **out, const char *url,
			    const struct cs_definition *definition,
			    const struct source_tuning *tuning)
{
	const char *token = text_getenv(HTTP_SOURCE_TOKEN_VARIABLE);
	struct site *site = malloc(sizeof(*site));

	(void)definition;
	if (!site) {
		report_failed(-ENOMEM, "open source", url);
		return -ENOMEM;
	}
	web_init(&site->web, url, tuning);
	site->web.source.close = site_close;
	site->web.settings.follow_redirects = true;
	site->web.begin = begin;
	site->web.explain = explain;
	site->token = token ? strdup(token) : NULL;
	if (token && (!site->token || !text_is_printable(text_trim(site->token)))) {
		report("cannot use " HTTP_SOURCE_TOKEN_VARIABLE
		       ": it has a control character in it");
		site_close(&site->web.source);
		return -EINVAL;
	}
	*out = &site->web.source;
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
