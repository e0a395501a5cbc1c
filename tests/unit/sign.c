/* Tests signing, against the examples in S3's guide to Signature Version 4. */
#include "tools/aws/sign.h"

#include "tests/unit/support.h"

#define BUCKET "https://examplebucket.s3.amazonaws.com"
#define MAY_24_2013 1369353600
#define SIGNED_BY                                                                                  \
	"AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request, "    \
	"SignedHeaders=host;x-amz-content-sha256;x-amz-date, Signature="
#define LIFECYCLE SIGNED_BY "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543"
#define LISTING SIGNED_BY "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"

static const struct credentials example = {
	.id = "AKIAIOSFODNN7EXAMPLE",
	.secret = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
};

/* The value of a header in the signed request, which lasts until the next call. */
static const char *header_of(const char *name, const char *url, const struct credentials *keys)
{
	static char value[1024];
	const struct sign_request request = {
		.method = HTTP_GET,
		.url = url,
		.region = "us-east-1",
		.now = MAY_24_2013,
	};
	struct http http = { 0 };

	sign(&http, &request, keys);
	*value = '\0';
	for (const struct curl_slist *line = http.headers; line; line = line->next)
		if (strncmp(line->data, name, strlen(name)) == 0)
			snprintf(value, sizeof(value), "%s", strchr(line->data, ' ') + 1);
	http_release(&http);
	return value;
}

Test(sign, the_published_examples_get_the_published_signatures)
{
	cr_assert_str_eq(header_of("Authorization", BUCKET "/?lifecycle=", &example), LIFECYCLE);
	cr_assert_str_eq(header_of("Authorization", BUCKET "/?max-keys=2&prefix=J", &example),
			 LISTING);
	cr_assert_str_eq(header_of("x-amz-date", BUCKET "/", &example), "20130524T000000Z");
}

Test(sign, another_secret_does_not_reuse_the_remembered_key)
{
	static const struct credentials other = { .id = "AKIAIOSFODNN7EXAMPLE",
						  .secret = "another" };

	cr_assert_str_eq(header_of("Authorization", BUCKET "/?lifecycle=", &example), LIFECYCLE);
	cr_assert_str_neq(header_of("Authorization", BUCKET "/?lifecycle=", &other), LIFECYCLE);
	cr_assert_str_eq(header_of("Authorization", BUCKET "/?lifecycle=", &example), LIFECYCLE);
}

Test(sign, the_host_has_a_port_only_if_it_is_not_the_usual_one)
{
	cr_assert_str_eq(header_of("host", "https://h:443/b", &example), "h");
	cr_assert_str_eq(header_of("host", "http://h:80/b", &example), "h");
	cr_assert_str_eq(header_of("host", "http://h:443/b", &example), "h:443");
	cr_assert_str_eq(header_of("host", "http://[::80]/b", &example), "[::80]");
}

Test(sign, a_region_cannot_change_the_rest_of_a_host_name)
{
	cr_assert(sign_is_region("eu-west-1"));
	cr_assert_not(sign_is_region(""));
	cr_assert_not(sign_is_region("a.example/"));
}
