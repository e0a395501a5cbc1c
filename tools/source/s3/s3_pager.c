/*
 * Requests the pages of a listing. It asks in version 2 of ListObjects, and falls back to version 1
 * if the server refuses that, or responds in version 1 anyway. It fails a listing that would never
 * end, and one that stops short.
 */
#include "tools/source/s3/s3_pager.h"

#include <string.h>
#include <sys/param.h>

#include "cachestore/host/base/hash.h"
#include "tools/util/clock.h"

#define EMPTY_PAGES_MAX 10000
#define NOT_A_LISTING "the reply is not a valid S3 listing (is the endpoint right?)"

static int fail(struct s3_pager *pager, int rc, const char *why)
{
	return web_fail(pager->request, rc, "%s", why);
}

/* Returns the greatest key in a page, or NULL. Objects and common prefixes are sorted apart. */
static const char *last_key(const struct s3_page *page)
{
	const char *last = NULL;

	for (size_t i = 0; i < page->count; i++) {
		const struct s3_object *object = &page->objects[i];

		if (!last || !object->is_prefix || strcmp(object->key, last) > 0)
			last = object->key;
	}
	return last;
}

/* Returns what asks for the page after this one, or NULL. */
static const char *next_page_token(const struct s3_page *page)
{
	if (page->token)
		return page->token;
	/* In version 1, a page that names no marker goes on from its last key. */
	return page->is_v1 ? last_key(page) : NULL;
}

static void add_parameter(struct url *query, const char *name, const char *value)
{
	if (query->length > 0)
		url_add(query, "&");
	url_add(query, name);
	url_add(query, "=");
	url_add_value(query, value);
}

/* The parameters are added in alphabetical order, which the signature needs. */
static void make_query(struct url *query, const struct s3_pager *pager)
{
	const bool is_first = pager->page_count == 0;
	const bool is_v1 = is_first ? pager->s3->lists_v1 : pager->page.is_v1;
	const char *token = next_page_token(&pager->page);
	const char *after = is_first && *pager->after ? pager->after : NULL;
	const char *marker = token ? token : after;

	url_start(query, "");
	if (!is_v1 && token)
		add_parameter(query, "continuation-token", token);
	if (pager->by_directory)
		add_parameter(query, "delimiter", "/");
	add_parameter(query, "encoding-type", "url");
	if (!is_v1)
		add_parameter(query, "list-type", "2");
	if (is_v1 && marker)
		add_parameter(query, "marker", marker);
	if (is_first && pager->starts_with_one_key)
		add_parameter(query, "max-keys", "1");
	if (*pager->prefix)
		add_parameter(query, "prefix", pager->prefix);
	if (!is_v1 && after)
		add_parameter(query, "start-after", after);
}

/* Leaves the page's XML in the request's body. */
static int request_page(struct s3_pager *pager)
{
	struct web_request *request = pager->request;
	struct s3 *s3 = pager->s3;
	struct url query;
	int rc;

	make_query(&query, pager);
	if (query.overflowed)
		return fail(pager, -ENAMETOOLONG, "the server's continuation token is too long");
	web_note_request(&s3->web);
	s3_begin_query(s3, request, query.text);
	request->http.body_max = S3_PAGE_BYTES_MAX;
	rc = http_perform(&request->http);
	rc = web_result(&s3->web, request, rc);

	/* A server that does not know the very first request is asked once more, in version 1. */
	if (rc == -EOPNOTSUPP && !s3->has_listed) {
		const bool has_tried_v1 = atomic_exchange(&s3->lists_v1, true);

		return has_tried_v1 ? rc : SOURCE_AGAIN;
	}
	if (rc == -EMSGSIZE && request->http.body_length > 0)
		return fail(pager, rc, "a page of the listing has more than 16 MiB");
	if (rc == SOURCE_CHANGED)
		return fail(
			pager, -ENOENT,
			"the server responds with 404, but not as S3 does (is the endpoint right?)");
	return rc;
}

static int check_page(struct s3_pager *pager, const struct s3_page *page)
{
	for (size_t i = 0; i < page->count; i++)
		if (strncmp(page->objects[i].key, pager->prefix, strlen(pager->prefix)) != 0)
			return fail(pager, -EREMOTEIO,
				    "the server listed a key outside the prefix");
	if (page->truncated && !next_page_token(page))
		return fail(pager, -EREMOTEIO,
			    "the server cut the listing short, and gave no continuation token");
	return 0;
}

/* The caller releases the page even if this fails. */
static int read_page(struct s3_pager *pager, struct s3_page *page)
{
	const struct http *http = &pager->request->http;
	int rc = request_page(pager);

	if (rc < 0)
		return rc;
	rc = s3_page_parse(page, http->body, http->body_length);
	if (rc == -EBADMSG)
		return fail(pager, -EREMOTEIO, NOT_A_LISTING);
	if (rc < 0)
		return fail(pager, rc, "out of memory");
	return check_page(pager, page);
}

/* A server that has sent only invalid pages is more likely the wrong server than a failing one. */
static bool is_wrong_server(const struct s3_pager *pager)
{
	return !pager->s3->has_listed && strcmp(pager->request->why, NOT_A_LISTING) == 0 &&
	       clock_now() > pager->s3->web.first_request_at + WEB_FIRST_REPLY_SECONDS;
}

static int read_page_with_retries(struct s3_pager *pager, struct s3_page *page)
{
	struct source_attempts attempts = { 0 };

	for (;;) {
		const int rc = read_page(pager, page);
		double pause;

		if (rc == 0)
			return 0;
		s3_page_release(page);
		pause = source_retry_pause(&attempts, pager->s3->web.tuning, rc,
					   pager->request->http.reply.retry_after);
		if (pause < 0 || is_wrong_server(pager))
			return rc;
		pager->s3->web.source.retries++;
		clock_sleep_until(clock_now() + pause);
	}
}

/*
 * Returns whether the tokens go round in a circle. This is Brent's method, which compares each
 * token with one that is saved whenever the count of pages reaches a power of two.
 */
static bool tokens_repeat(struct s3_pager *pager)
{
	const char *token = next_page_token(&pager->page);
	const uint64_t hash = cs_hash(token, strlen(token), 0);

	if (hash == pager->saved_token_hash)
		return true;
	if (powerof2(pager->page_count))
		pager->saved_token_hash = hash;
	return false;
}

int s3_pager_next(struct s3_pager *pager)
{
	struct s3_page page = { 0 };
	int rc;

	if (pager->page_count > 0 && !pager->page.truncated)
		return 0;
	rc = read_page_with_retries(pager, &page);
	if (rc < 0)
		return rc;
	s3_page_release(&pager->page);
	pager->page = page;
	pager->page_count++;
	pager->empty_pages = page.count > 0 ? 0 : pager->empty_pages + 1;
	pager->s3->has_listed = true;
	if (!page.truncated)
		return 1;

	if (page.is_v1)
		pager->s3->lists_v1 = true;
	if (pager->empty_pages > EMPTY_PAGES_MAX || tokens_repeat(pager))
		return fail(pager, -ELOOP, "the server's listing does not end");
	return 1;
}

void s3_pager_release(struct s3_pager *pager)
{
	s3_page_release(&pager->page);
}
