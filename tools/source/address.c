/* The rules that all addresses share. What differs between kinds comes from their descriptors. */
#include "tools/source/address.h"

#include <ctype.h>
#include <curl/curl.h>
#include <string.h>

#include "tools/archive/extract.h"
#include "tools/util/path.h"
#include "tools/util/report.h"

bool address_is_path(const char *address)
{
	return source_scheme_length(address) == 0;
}

bool address_looks_like_url(const char *path)
{
	const char *colon = strchr(path, ':');

	return colon && source_kind_with_scheme(path, colon - path);
}

static bool check_url(const char *url)
{
	const size_t scheme_length = source_scheme_length(url);
	const struct source_kind *kind = source_kind_with_scheme(url, scheme_length);
	char schemes[SOURCE_SCHEME_LIST_MAX];
	const char *problem;

	if (!kind) {
		report("cannot fill from a '%.*s://' address: a source is a path, or starts with %s "
		       "(for another object store, pass --endpoint-url)",
		       (int)scheme_length, url, source_list_schemes(schemes));
		return false;
	}
	if (strlen(url) >= PATH_MAX)
		problem = "it has more than 4,095 bytes";
	else
		problem = kind->address_problem(url);
	if (problem) {
		report("cannot use the source's address: %s", problem);
		return false;
	}
	return true;
}

/* One slash stays if the URL would otherwise name an archive: "s3://bucket/a.tar/" is a tree. */
static void drop_final_slashes(char *url)
{
	const size_t given_length = strlen(url);
	size_t length = given_length;

	while (url[length - 1] == '/')
		url[--length] = '\0';
	if (length < given_length && address_is_archive(url))
		url[length] = '/';
}

bool address_canonical(char out[PATH_MAX], const char *given)
{
	if (address_is_path(given))
		return !report_failed(path_canonical(out, given), "resolve", given);
	if (!check_url(given))
		return false;

	stpcpy(out, given);
	for (char *letter = out; *letter != ':'; letter++)
		*letter = (char)tolower(*letter);
	drop_final_slashes(out);
	return true;
}

bool address_is_archive(const char *address)
{
	const struct source_kind *kind = source_kind_of(address);

	return extract_suffix_length(address) > 0 && kind->address_is_file &&
	       kind->address_is_file(address);
}

/* Gives the name of the file that the last component of an address stands for. */
static void copy_name(char name[PATH_MAX], const struct source_kind *kind, const char *component)
{
	char *decoded = NULL;

	if (kind->address_is_escaped)
		decoded = curl_easy_unescape(NULL, component, 0, NULL);
	stpcpy(name, decoded ? decoded : component);
	curl_free(decoded);
}

const char *address_split(const char *address, char tree[PATH_MAX], char name[PATH_MAX])
{
	const bool is_archive = address_is_archive(address);
	char *slash;

	stpcpy(tree, address);
	slash = strrchr(tree, '/');
	if (!is_archive && slash[1] != '\0')
		return NULL;

	/* Cut off the archive's name, or the final slash that marked a tree. */
	copy_name(name, source_kind_of(address), slash + 1);
	if (slash == tree)
		slash[1] = '\0'; /* the root directory keeps its slash */
	else
		slash[0] = '\0';
	return is_archive ? name : NULL;
}
