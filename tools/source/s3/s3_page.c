/*
 * Reads the XML of a listing's page. Many servers imitate S3, so it passes over elements that it
 * does not know, and insists only on each object's key and size, and on IsTruncated.
 */
#include "tools/source/s3/s3_page.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tools/net/http.h"
#include "tools/net/xml.h"
#include "tools/util/array.h"
#include "tools/util/parse.h"
#include "tools/util/text.h"

struct parser {
	struct s3_page *page;
	struct s3_object object; /* the one that is being read */
	bool has_size;		 /* of that object */
	bool has_is_truncated;
	bool is_url_encoded;
	bool token_is_marker;
};

/* Replaces *out with a copy of `text`, or with NULL if that is empty. */
static int set_string(char **out, const char *text)
{
	free(*out);
	*out = NULL;
	if (*text == '\0')
		return 0;
	*out = strdup(text);
	return *out ? 0 : -ENOMEM;
}

/* Moves the object that has been read into the page. */
static int end_object(struct parser *parser, bool is_prefix)
{
	struct s3_page *page = parser->page;

	if (!parser->object.key || (!is_prefix && !parser->has_size))
		return -EBADMSG;
	parser->object.is_prefix = is_prefix;
	if (!array_append(page->objects, page->count, parser->object))
		return -ENOMEM;
	parser->object = (struct s3_object){ 0 };
	parser->has_size = false;
	return 0;
}

static int read_object_field(struct parser *parser, const char *name, char *text)
{
	struct s3_object *object = &parser->object;
	char etag[HTTP_FIELD_MAX];

	if (strcmp(name, "Key") == 0) {
		if (object->key)
			return -EBADMSG;
		return set_string(&object->key, text);
	}
	text_trim(text); /* white space counts only in a key */
	if (strcmp(name, "ETag") == 0) {
		http_bare_etag(etag, text);
		return set_string(&object->etag, etag);
	}
	if (strcmp(name, "Size") == 0)
		parser->has_size = parse_count(text, &object->size);
	if (strcmp(name, "LastModified") == 0 && !parse_date(text, &object->mtime))
		object->mtime = (struct timespec){ 0 };
	return 0;
}

static int add_common_prefix(struct parser *parser, const char *text)
{
	const int rc = set_string(&parser->object.key, text);

	if (rc < 0)
		return rc;
	return end_object(parser, true);
}

static int read_page_field(struct parser *parser, const char *name, char *text)
{
	struct s3_page *page = parser->page;

	if (strcmp(name, "Contents") == 0)
		return end_object(parser, false);
	/* A prefix is added at once, in case a server puts several in one CommonPrefixes. */
	if (strcmp(name, "CommonPrefixes/Prefix") == 0)
		return add_common_prefix(parser, text);
	if (strcmp(name, "NextContinuationToken") == 0 && *text) {
		parser->token_is_marker = false;
		return set_string(&page->token, text);
	}
	if (strcmp(name, "NextMarker") == 0 && *text && !page->token) {
		parser->token_is_marker = true;
		return set_string(&page->token, text);
	}

	text_trim(text);
	/* Text outside a Prefix may be a directory, which must not be left out unnoticed. */
	if (strcmp(name, "CommonPrefixes") == 0 && *text)
		return -EBADMSG;
	if (strcmp(name, "IsTruncated") == 0) {
		page->truncated = strcasecmp(text, "true") == 0;
		parser->has_is_truncated = page->truncated || strcasecmp(text, "false") == 0;
	}
	if (strcmp(name, "Marker") == 0)
		page->is_v1 = true;
	if (strcmp(name, "EncodingType") == 0 && strcmp(text, "url") == 0)
		parser->is_url_encoded = true;
	return 0;
}

static int read_element(const char *path, char *text, void *arg)
{
	const char *below_root = strchr(path + 1, '/');

	if (!below_root)
		return strncmp(path, "/ListBucket", strlen("/ListBucket")) == 0 ? 0 : -EBADMSG;
	if (strncmp(below_root, "/Contents/", strlen("/Contents/")) == 0)
		return read_object_field(arg, below_root + strlen("/Contents/"), text);
	return read_page_field(arg, below_root + 1, text);
}

/* Keys are decoded only at the end, since a page may name its encoding after them. */
static void finish_page(const struct parser *parser)
{
	struct s3_page *page = parser->page;

	for (size_t i = 0; i < page->count; i++) {
		struct s3_object *object = &page->objects[i];

		if (parser->is_url_encoded)
			object->key_length = url_decode(object->key);
		else
			object->key_length = strlen(object->key);
	}
	if (!page->token)
		return;
	/* The kind of token settles the version. A marker is a key, and is encoded as one. */
	page->is_v1 = parser->token_is_marker;
	if (parser->token_is_marker && parser->is_url_encoded)
		url_decode(page->token);
}

int s3_page_parse(struct s3_page *page, const char *xml, size_t length)
{
	struct parser parser = { .page = page };
	int rc;

	*page = (struct s3_page){ 0 };
	rc = xml_read(xml, length, read_element, &parser);
	free(parser.object.key);
	free(parser.object.etag);
	if (rc < 0)
		return rc;
	if (!parser.has_is_truncated)
		return -EBADMSG;
	finish_page(&parser);
	return 0;
}

void s3_page_release(struct s3_page *page)
{
	for (size_t i = 0; i < page->count; i++) {
		free(page->objects[i].key);
		free(page->objects[i].etag);
	}
	free(page->objects);
	free(page->token);
	*page = (struct s3_page){ 0 };
}
