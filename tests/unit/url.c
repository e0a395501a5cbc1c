/* Tests the building, decoding and checking of URLs. */
#include "tools/net/url.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

#include "tests/unit/support.h"

Test(url, a_path_keeps_its_slashes_and_a_value_does_not)
{
	struct url url;

	url_start(&url, "http://h/");
	url_add_path(&url, "a b/%+?#\xff-._~");
	url_add(&url, "?k=");
	url_add_value(&url, "x/y&=");
	cr_assert_str_eq(url.text, "http://h/a%20b/%25%2B%3F%23%FF-._~?k=x%2Fy%26%3D");
	cr_assert_eq(url.length, strlen(url.text));
}

Test(url, a_path_keeps_its_empty_names)
{
	struct url url;

	url_start(&url, "");
	url_add_path(&url, "/a//b c/");
	url_add_value(&url, "");
	cr_assert_str_eq(url.text, "/a//b%20c/");
}

Test(url, decoding_undoes_the_escape_of_every_byte)
{
	char bytes[256] = "";
	struct url url;

	for (int i = 1; i < 256; i++)
		bytes[i - 1] = (char)i;
	url_start(&url, "");
	url_add_value(&url, bytes);
	cr_assert_eq(url_decode(url.text), 255);
	cr_assert_str_eq(url.text, bytes);
}

Test(url, decoding_keeps_broken_escapes_and_counts_a_nul)
{
	char text[] = "a+%zz%00%4";

	cr_assert_eq(url_decode(text), 8);
	cr_assert_arr_eq(text, "a %zz\0%4", 9);
}

static void *refuse_malloc(size_t size)
{
	(void)size;
	return NULL;
}

/* A listing would lose a key that could not be decoded. */
Test(url, decoding_does_not_depend_on_memory_for_libcurl)
{
	char text[] = "a%20b";

	curl_global_init_mem(CURL_GLOBAL_NOTHING, refuse_malloc, free, realloc, strdup, calloc);
	cr_assert_eq(url_decode(text), 3);
	cr_assert_str_eq(text, "a b");
}

Test(url, what_does_not_fit_is_flagged)
{
	struct url url;

	url_start(&url, "");
	for (int i = 0; i < URL_MAX - 1; i++)
		url_add(&url, "x");
	cr_assert_not(url.overflowed);
	url_add_path(&url, " ");
	cr_assert(url.overflowed);
	cr_assert_eq(strlen(url.text), URL_MAX - 1);
}

Test(url, a_base_that_cannot_be_stored_or_extended_has_its_fault_named)
{
	static const char *const problems[][2] = {
		{ "ftp://h/", "does not start" }, { "http://u:p@h/", "password" },
		{ "http://h/a?b", "query" },	  { "http://h#b", "fragment" },
		{ "http://h/a b", "malformed" },  { "http:///a", "malformed" },
		{ "http://", "malformed" },	  { "http://h:99999/", "malformed" },
	};

	for (size_t i = 0; i < COUNT_OF(problems); i++)
		cr_assert(strstr(url_problem(problems[i][0]) ?: "", problems[i][1]), "%s",
			  problems[i][0]);
	cr_assert_null(url_problem("HTTPS://h"));
	cr_assert_null(url_problem("http://[::1]:80/a@b%20c/"));
}
