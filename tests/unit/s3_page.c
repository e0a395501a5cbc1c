#include "tools/source/s3/s3_page.h"

#include "tests/unit/support.h"

#define PAGE(inside)                                                                               \
	"<ListBucketResult><IsTruncated>true</IsTruncated>" inside "</ListBucketResult>"
#define OBJECT(key, rest) "<Contents><Key>" key "</Key><Size>7</Size>" rest "</Contents>"
#define ENCODED "<EncodingType>url</EncodingType>"

static struct s3_page page;

static void release(void)
{
	s3_page_release(&page);
}

TestSuite(s3_page, .fini = release);

static int parse(const char *xml)
{
	release();
	return s3_page_parse(&page, xml, strlen(xml));
}

Test(s3_page, an_object_has_its_key_size_and_time)
{
	cr_assert_eq(parse(PAGE(OBJECT(" a&amp;+%41 ",
				       "<LastModified>2009-10-12T17:50:30.250Z</LastModified>"
				       "<Owner><ID>1</ID></Owner>"))),
		     0);
	cr_assert(page.count == 1 && page.truncated);
	cr_assert_str_eq(page.objects[0].key, " a&+%41 ");
	cr_assert_eq(page.objects[0].size, 7);
	cr_assert_eq(page.objects[0].mtime.tv_sec, 1255369830);
}

Test(s3_page, an_etag_loses_its_quotes_however_they_are_written)
{
	cr_assert_eq(parse(PAGE(OBJECT("a", "<ETag>&quot;e-2&quot;</ETag>") OBJECT(
			     "b", "<ETag>&#34;e-2&#34;</ETag>") OBJECT("c", "<ETag>e-2</ETag>"))),
		     0);
	cr_assert_eq(page.count, 3);
	for (size_t i = 0; i < page.count; i++)
		cr_assert_str_eq(page.objects[i].etag, "e-2");
}

Test(s3_page, keys_and_markers_are_decoded_but_tokens_are_not)
{
	cr_assert_eq(parse(PAGE(OBJECT("a+%2B%00b", "") "<NextMarker>+%2B</NextMarker>" ENCODED)),
		     0);
	cr_assert(page.is_v1 && page.objects[0].key_length == 5);
	cr_assert_arr_eq(page.objects[0].key, "a +\0b", 5);
	cr_assert_str_eq(page.token, " +");

	cr_assert_eq(parse(PAGE("<NextContinuationToken>+%2B</NextContinuationToken>" ENCODED)), 0);
	cr_assert_not(page.is_v1);
	cr_assert_str_eq(page.token, "+%2B");
}

Test(s3_page, common_prefixes_may_share_one_element_or_leave_it_empty)
{
	cr_assert_eq(parse(PAGE("<Prefix>p</Prefix><CommonPrefixes/><CommonPrefixes>"
				"<Prefix>a/</Prefix><Prefix>b/</Prefix></CommonPrefixes>")),
		     0);
	cr_assert(page.count == 2 && page.objects[0].is_prefix && page.objects[1].is_prefix);
	cr_assert_str_eq(page.objects[0].key, "a/");
	cr_assert_str_eq(page.objects[1].key, "b/");
}

Test(s3_page, a_page_that_might_hide_a_key_is_refused)
{
	static const char *const unsound[] = {
		"<ListBucketResult/>",
		"<Other><IsTruncated>false</IsTruncated></Other>",
		"<ListBucketResult><IsTruncated>maybe</IsTruncated></ListBucketResult>",
		"<!DOCTYPE a>" PAGE(""),
		PAGE("<Contents><Size>1</Size></Contents>"),
		PAGE("<Contents><Key>a</Key></Contents>"),
		PAGE("<Contents><Key>a</Key><Size>-1</Size></Contents>"),
		PAGE("<Contents><Key>a</Key><Size>18446744073709551616</Size></Contents>"),
		PAGE(OBJECT("a", "<Key>b</Key>")),
		PAGE("<CommonPrefixes>a/</CommonPrefixes>"),
	};

	for (size_t i = 0; i < COUNT_OF(unsound); i++)
		cr_assert_eq(parse(unsound[i]), -EBADMSG, "%s", unsound[i]);
}

Test(s3_page, a_page_that_is_cut_anywhere_is_refused)
{
	static const char whole[] = PAGE(OBJECT("a", "") OBJECT("b", ""));

	for (size_t length = 0; length < strlen(whole); length++) {
		check(s3_page_parse(&page, whole, length) == -EBADMSG, "%zu", length);
		release();
	}
}
