#include "tools/source/address.h"

#include <ctype.h>
#include <curl/curl.h>
#include <string.h>
#include <sys/stat.h>

#include "tools/archive/extract.h"
#include "tools/net/host.h"
#include "tools/net/url.h"
#include "tools/util/path.h"
#include "tools/util/report.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define BUCKET_MAX 255

static size_t scheme_length(const char *address)
{
	const size_t length = strspn(address, LETTERS "0123456789+");

	return strncmp(address + length, "://", strlen("://")) == 0 ? length : 0;
}

static bool has_scheme(const char *address, const char *scheme)
{
	return scheme_length(address) == strlen(scheme) &&
	       strncasecmp(address, scheme, strlen(scheme)) == 0;
}

enum address_kind address_kind(const char *address)
{
	if (has_scheme(address, "s3"))
		return ADDRESS_S3;
	if (has_scheme(address, "http") || has_scheme(address, "https"))
		return ADDRESS_HTTP;
	if (has_scheme(address, "larder") || has_scheme(address, "larders"))
		return ADDRESS_SERVED;
	return scheme_length(address) ? ADDRESS_UNKNOWN : ADDRESS_PATH;
}

static const char *bucket_fault(const char *address)
{
	const char *bucket = address + strlen("s3://");
	const size_t length = strcspn(bucket, "/");

	if (strlen(address) >= PATH_MAX)
		return "it has more than 4,095 bytes";
	if (length == 0 || length > BUCKET_MAX || !isalnum((unsigned char)*bucket) ||
	    strspn(bucket, LETTERS "0123456789.-_") != length)
		return "write s3://BUCKET/PREFIX; a bucket's name has only letters, digits and '.-_'";
	return NULL;
}

static const char *served_fault(const char *address)
{
	const char *start = strstr(address, "://") + strlen("://"), *prefix = url_path(address);
	struct host host;
	const char *fault = host_parse(&host, start, prefix - start);

	if (strlen(address) >= PATH_MAX)
		return "it has more than 4,095 bytes";
	if (!fault && (!*host.name || !prefix[strspn(prefix, "/")]))
		return "write larder://HOST:PORT/PREFIX, with the prefix that the dataset has on that host";
	return fault;
}

/* A final slash stays only where it tells a tree from an archive. */
static void drop_final_slashes(char *address)
{
	char *const whole = address + strlen(address), *end = whole;

	while (end[-1] == '/')
		*--end = '\0';
	if (end < whole && address_is_archive(address))
		*end = '/';
}

bool address_canonical(char out[PATH_MAX], const char *given)
{
	const enum address_kind kind = address_kind(given);
	const int scheme = (int)scheme_length(given);
	const char *fault;

	if (kind == ADDRESS_PATH)
		return !report_failed(path_canonical(out, given), "resolve", given);
	if (kind == ADDRESS_UNKNOWN) {
		report("cannot fill from a '%.*s://' address: a source is a path, or starts with "
		       "s3://, http://, https:// or larder:// (for another object store, pass --endpoint-url)",
		       scheme, given);
		return false;
	}
	fault = kind == ADDRESS_S3	 ? bucket_fault(given)
		: kind == ADDRESS_SERVED ? served_fault(given)
					 : url_problem(given);
	if (fault) {
		report("cannot use the source's address: %s", fault);
		return false;
	}
	stpcpy(out, given);
	for (int i = 0; i < scheme; i++)
		out[i] = (char)tolower(out[i]);
	drop_final_slashes(out);
	return true;
}

bool address_is_archive(const char *address)
{
	struct stat st;

	if (extract_suffix_length(address) == 0 || address_kind(address) == ADDRESS_SERVED)
		return false;
	if (address_kind(address) != ADDRESS_PATH)
		return *url_path(address) != '\0';
	return stat(address, &st) == 0 && S_ISREG(st.st_mode);
}

const char *address_split(const char *address, char tree[PATH_MAX], char name[PATH_MAX])
{
	const bool is_archive = address_is_archive(address);
	char *slash, *decoded = NULL;

	stpcpy(tree, address);
	slash = strrchr(tree, '/');
	if (!is_archive && slash[1] != '\0')
		return NULL;
	if (address_kind(address) == ADDRESS_HTTP)
		decoded = curl_easy_unescape(NULL, slash + 1, 0, NULL);
	stpcpy(name, decoded ?: slash + 1);
	curl_free(decoded);
	slash[slash == tree] = '\0';
	return is_archive ? name : NULL;
}
