#include "tools/aws/sign.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <string.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define EMPTY_HASH "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
#define STAMP_MAX sizeof("20240301T120000Z")
#define SCOPE_MAX (STAMP_MAX + SIGN_REGION_MAX + sizeof("//s3/aws4_request"))
#define NAMES_MAX 128

struct digest {
	unsigned char bytes[SHA256_DIGEST_LENGTH];
};

struct hex {
	char text[2 * SHA256_DIGEST_LENGTH + 1];
};

static struct hex to_hex(struct digest digest)
{
	static const char digits[] = "0123456789abcdef";
	struct hex hex = { "" };

	for (size_t i = 0; i < sizeof(digest.bytes); i++) {
		hex.text[2 * i] = digits[digest.bytes[i] >> 4];
		hex.text[2 * i + 1] = digits[digest.bytes[i] & 15];
	}
	return hex;
}

static struct digest mac(const void *key, size_t key_length, const char *text, size_t length)
{
	struct digest digest = { 0 };

	HMAC(EVP_sha256(), key, (int)key_length, (const unsigned char *)text, length, digest.bytes,
	     NULL);
	return digest;
}

/* Each part of the scope refines the key in turn. That is most of the work, so it is remembered. */
static struct digest derive_key(const char *secret, const char *scope)
{
	static _Thread_local char
		known[sizeof("AWS4") + sizeof(((struct credentials *)0)->secret) + SCOPE_MAX];
	static _Thread_local struct digest key;
	char input[sizeof(known)];
	const size_t length = stpcpy(stpcpy(input, "AWS4"), secret) - input;

	stpcpy(input + length, scope);
	if (strcmp(input, known) == 0)
		return key;
	stpcpy(known, input);
	key = mac(input, length, scope, strcspn(scope, "/"));
	while ((scope = strchr(scope, '/'))) {
		scope++;
		key = mac(key.bytes, sizeof(key.bytes), scope, strcspn(scope, "/"));
	}
	return key;
}

struct header {
	const char *name, *value; /* left out if the value is empty */
};

/* Hashes the request's canonical form, and lists its headers' names in NAMES_MAX bytes. */
static struct hex hash_request(const struct sign_request *request, const struct header *headers,
			       char *names)
{
	char form[URL_MAX + sizeof(struct credentials) + 1024], *at = form, *name = names;
	const char *path = url_path(request->url), *query = strchrnul(path, '?');
	struct digest digest;

	at = stpcpy(at, request->method == HTTP_HEAD ? "HEAD\n" : "GET\n");
	at = stpcpy(mempcpy(at, path, query - path), "\n");
	at = stpcpy(stpcpy(at, query + (*query == '?')), "\n");
	for (const struct header *header = headers; header->name; header++) {
		if (*header->value == '\0')
			continue;
		at = stpcpy(stpcpy(stpcpy(stpcpy(at, header->name), ":"), header->value), "\n");
		name = stpcpy(stpcpy(name, name > names ? ";" : ""), header->name);
	}
	at = stpcpy(stpcpy(stpcpy(at, "\n"), names), "\n" EMPTY_HASH);
	SHA256((const unsigned char *)form, at - form, digest.bytes);
	return to_hex(digest);
}

/* Without the scheme's own port, which a proxy on the way would drop. */
static void find_host(char out[HTTP_FIELD_MAX + 8], const char *url)
{
	const char *host = strstr(url, "://") + strlen("://");
	const char *usual = strncasecmp(url, "https", strlen("https")) == 0 ? ":443" : ":80";
	char *port;

	snprintf(out, HTTP_FIELD_MAX + 8, "%.*s", (int)(url_path(url) - host), host);
	port = strrchr(out, ':');
	if (port && strcmp(port, usual) == 0)
		*port = '\0';
}

void sign(struct http *http, const struct sign_request *request, const struct credentials *keys)
{
	char host[HTTP_FIELD_MAX + 8], stamp[STAMP_MAX] = "", scope[SCOPE_MAX], names[NAMES_MAX],
				       text[512];
	const struct header headers[] = {
		{ "host", host },
		{ "x-amz-content-sha256", EMPTY_HASH },
		{ "x-amz-date", stamp },
		{ "x-amz-request-payer", request->requester_pays ? "requester" : "" },
		{ "x-amz-security-token", keys->token },
		{ NULL },
	};
	struct digest key;
	struct tm utc;
	int length;

	find_host(host, request->url);
	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime_r(&request->now, &utc));
	snprintf(scope, sizeof(scope), "%.8s/%s/s3/aws4_request", stamp, request->region);
	length = snprintf(text, sizeof(text), ALGORITHM "\n%s\n%s\n%s", stamp, scope,
			  hash_request(request, headers, names).text);
	key = derive_key(keys->secret, scope);

	for (const struct header *header = headers; header->name; header++)
		if (*header->value)
			http_header(http, header->name, "%s", header->value);
	http_header(http, "Authorization",
		    ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s", keys->id, scope,
		    names, to_hex(mac(key.bytes, sizeof(key.bytes), text, length)).text);
}

bool sign_is_region(const char *text)
{
	const size_t length =
		strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");

	return length > 0 && length < SIGN_REGION_MAX && text[length] == '\0';
}

const char *sign_domain(const char *region)
{
	return strncmp(region, "cn-", strlen("cn-")) == 0 ? "amazonaws.com.cn" : "amazonaws.com";
}
