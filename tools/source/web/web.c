#include "tools/source/web/web.h"

#include <string.h>

#include "tools/util/clock.h"

#define FIRST_JOBS 32
#define RANGE_MAX (16 << 20)

void web_init(struct web *web, const char *name, const struct source_tuning *tuning)
{
	*web = (struct web){
		.source = { .fetch = web_fetch,
			    .name = name,
			    .engine = "http",
			    .first_jobs = FIRST_JOBS,
			    .range_max = RANGE_MAX,
			    .streams = true },
		.tuning = tuning,
		.settings.timeout = tuning->timeout,
	};
}

void web_note_request(struct web *web)
{
	if (web->first_request == 0)
		web->first_request = clock_now();
}

void web_note_reply(struct web *web, const struct http *http)
{
	if (http->reply.status > 0 && !web->reached)
		web->reached = true;
	if (http_succeeded(http) && !web->accepted)
		web->accepted = true;
}

static int judge_status(struct web_request *request)
{
	static const struct {
		long status;
		int rc;
		const char *meaning;
	} known[] = {
		{ 401, -EACCES, "authentication is required" },
		{ 403, -EACCES, "access denied" },
		{ 404, SOURCE_CHANGED, "there is no such file" },
		{ 407, SOURCE_FATAL, "the proxy requires authentication" },
		{ 408, -ETIMEDOUT, "the request timed out" },
		{ 410, SOURCE_CHANGED, "there is no such file" },
		{ 412, SOURCE_CHANGED, "its ETag is not the one that was listed" },
		{ 416, SOURCE_CHANGED, "it is shorter than it was listed" },
		{ 429, SOURCE_THROTTLED, "the server wants fewer requests" },
		{ 501, -EOPNOTSUPP, "the server does not know this request" },
		{ 503, SOURCE_THROTTLED, "the server is busy" },
	};
	const long status = request->http.reply.status;
	const char *meaning =
		status >= 500 ? "the server failed" : "the server refused the request";
	int rc = status >= 500 ? -EREMOTEIO : -EINVAL;

	for (size_t i = 0; i < sizeof(known) / sizeof(*known); i++) {
		if (known[i].status == status) {
			rc = known[i].rc;
			meaning = known[i].meaning;
		}
	}
	snprintf(request->why, sizeof(request->why), "%s (HTTP %ld)", meaning, status);
	return rc;
}

/* One request that stalls is no proof, however long it took. */
static bool is_unreachable(struct web *web)
{
	return !web->reached && !web->source.proven && ++web->unanswered > 1 &&
	       clock_now() > web->first_request + WEB_FIRST_REPLY_SECONDS;
}

int web_judge(struct web *web, struct web_request *request, int rc)
{
	const struct http *http = &request->http;

	web_note_reply(web, http);
	if (rc == 0)
		return http_succeeded(http) ? 0 : web->explain(web, request, judge_status(request));

	if (*http->why)
		stpcpy(stpcpy(request->why,
			      source_error_is_transient(rc) && http_redirected_to(http)
				      ? "after a redirect, "
				      : ""),
		       http->why);
	return rc == -EKEYREJECTED || is_unreachable(web) ? SOURCE_FATAL : rc;
}
