#include "tools/source/s3/s3_pager.h"

#include <string.h>
#include <sys/param.h>

#include "cachestore/host/base/hash.h"
#include "tools/util/clock.h"

#define EMPTY_PAGES_MAX 10000
#define NOT_A_LISTING "the reply is not a sound S3 listing (is the endpoint right?)"

static int fail(struct s3_pager *pager, int rc, const char *why)
{
	stpcpy(pager->request->why, why);
	return rc;
}

static void add_parameter(struct url *query, const char *name, const char *value)
{
	if (!value)
		return;
	url_add(query, query->length ? "&" : "");
	url_add(query, name);
	url_add(query, "=");
	url_add_value(query, value);
}

/* Where a listing of version 1 goes on, if the page does not say. */
static const char *last_key(const struct s3_page *page)
{
	const char *last = NULL;

	for (size_t i = 0; i < page->count; i++)
		if (!last || !page->objects[i].is_group || strcmp(page->objects[i].key, last) > 0)
			last = page->objects[i].key;
	return last;
}

/* What leads to the page after this one, or NULL. */
static const char *sequel(const struct s3_page *page)
{
	return page->token ?: page->is_old ? last_key(page) : NULL;
}

/* A signature needs the parameters in this order. */
static void make_query(struct url *query, const struct s3_pager *pager)
{
	const char *after = pager->pages == 0 && *pager->after ? pager->after : NULL;
	const char *token = sequel(&pager->page);
	const bool old = pager->pages ? pager->page.is_old : pager->s3->lists_the_old_way;

	url_start(query, "");
	add_parameter(query, "continuation-token", old ? NULL : token);
	add_parameter(query, "delimiter", pager->by_directory ? "/" : NULL);
	add_parameter(query, "encoding-type", "url");
	add_parameter(query, "list-type", old ? NULL : "2");
	add_parameter(query, "marker", old ? token ?: after : NULL);
	add_parameter(query, "max-keys", pager->pages == 0 && pager->probe ? "1" : NULL);
	add_parameter(query, "prefix", *pager->prefix ? pager->prefix : NULL);
	add_parameter(query, "start-after", old ? NULL : after);
}

static int check_page(struct s3_pager *pager, const struct s3_page *page)
{
	for (size_t i = 0; i < page->count; i++)
		if (strncmp(page->objects[i].key, pager->prefix, strlen(pager->prefix)) != 0)
			return fail(pager, -EREMOTEIO,
				    "the server listed a key outside the prefix");
	if (page->truncated && !sequel(page))
		return fail(pager, -EREMOTEIO,
			    "the server cut the listing short, and gave no way to go on");
	return 0;
}

static int read_page(struct s3_pager *pager, struct s3_page *page)
{
	struct web_request *request = pager->request;
	struct s3 *s3 = pager->s3;
	struct url query;
	int rc;

	make_query(&query, pager);
	if (query.overflowed)
		return fail(pager, -ENAMETOOLONG, "the server's continuation token is too long");
	web_note_request(&s3->web);
	s3_begin(s3, request, HTTP_GET, NULL, query.text);
	request->http.body_max = S3_PAGE_BYTES_MAX;
	rc = web_judge(&s3->web, request, http_perform(&request->http));
	if (rc == -EOPNOTSUPP && !s3->has_listed && !atomic_exchange(&s3->lists_the_old_way, true))
		return SOURCE_AGAIN;
	if (rc == -EMSGSIZE && request->http.body_length > 0)
		return fail(pager, rc, "a page of the listing has more than 16 MiB");
	if (rc == SOURCE_CHANGED)
		return fail(pager, -ENOENT,
			    "the server answers 404, but not as S3 does (is the endpoint right?)");
	if (rc < 0)
		return rc;
	rc = s3_page_parse(page, request->http.body, request->http.body_length);
	if (rc == -EBADMSG)
		return fail(pager, -EREMOTEIO, NOT_A_LISTING);
	return rc < 0 ? fail(pager, rc, "out of memory") : check_page(pager, page);
}

/* Without one sound page, it is more likely the wrong server than a sick one. */
static bool is_wrong_server(const struct s3_pager *pager)
{
	return !pager->s3->has_listed && strcmp(pager->request->why, NOT_A_LISTING) == 0 &&
	       clock_now() > pager->s3->web.first_request + WEB_FIRST_REPLY_SECONDS;
}

static int read_page_patiently(struct s3_pager *pager, struct s3_page *page)
{
	struct source_attempts attempts = { 0 };

	for (;;) {
		int rc = read_page(pager, page);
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

/* Brent's way to find a cycle: compare with a token that is renewed at each power of two. */
static bool goes_in_circles(struct s3_pager *pager)
{
	const char *token = sequel(&pager->page);
	const uint64_t hash = cs_hash(token, strlen(token), 0);

	if (hash == pager->landmark)
		return true;
	if (powerof2(pager->pages))
		pager->landmark = hash;
	return false;
}

int s3_pager_next(struct s3_pager *pager)
{
	struct s3_page page = { 0 };
	int rc;

	if (pager->pages > 0 && !pager->page.truncated)
		return 0;
	rc = read_page_patiently(pager, &page);
	if (rc < 0)
		return rc;
	s3_page_release(&pager->page);
	pager->page = page;
	pager->pages++;
	pager->empty_pages = page.count ? 0 : pager->empty_pages + 1;
	pager->s3->has_listed = true;
	if (page.is_old && page.truncated)
		pager->s3->lists_the_old_way = true;
	if (page.truncated && (pager->empty_pages > EMPTY_PAGES_MAX || goes_in_circles(pager)))
		return fail(pager, -ELOOP, "the server's listing does not end");
	return 1;
}

void s3_pager_release(struct s3_pager *pager)
{
	s3_page_release(&pager->page);
}
