#include "tools/source/s3/s3_page.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tools/net/http.h"
#include "tools/net/xml.h"
#include "tools/util/array.h"
#include "tools/util/parse.h"
#include "tools/util/text.h"

struct parse {
	struct s3_page *page;
	struct s3_object object; /* being read */
	bool has_size, has_end, encoded, token_is_marker;
};

static int keep(char **out, const char *text)
{
	free(*out);
	*out = *text ? strdup(text) : NULL;
	return *out || !*text ? 0 : -ENOMEM;
}

static int end_object(struct parse *parse, bool is_group)
{
	struct s3_page *page = parse->page;

	if (!parse->object.key || (!is_group && !parse->has_size))
		return -EBADMSG;
	parse->object.is_group = is_group;
	if (!array_append(page->objects, page->count, parse->object))
		return -ENOMEM;
	parse->object = (struct s3_object){ 0 };
	parse->has_size = false;
	return 0;
}

static int read_object_field(struct parse *parse, const char *name, char *text)
{
	struct s3_object *object = &parse->object;
	char etag[HTTP_FIELD_MAX];

	if (strcmp(name, "Key") == 0)
		return object->key ? -EBADMSG : keep(&object->key, text);
	text_trim(text);
	if (strcmp(name, "ETag") == 0) {
		http_bare_etag(etag, text);
		return keep(&object->etag, etag);
	}
	if (strcmp(name, "Size") == 0)
		parse->has_size = parse_count(text, &object->size);
	if (strcmp(name, "LastModified") == 0 && !parse_date(text, &object->mtime))
		object->mtime = (struct timespec){ 0 };
	return 0;
}

static int read_page_field(struct parse *parse, const char *name, char *text)
{
	struct s3_page *page = parse->page;

	if (strcmp(name, "Contents") == 0)
		return end_object(parse, false);
	/* Each by itself, in case a server puts several in one element. */
	if (strcmp(name, "CommonPrefixes/Prefix") == 0)
		return keep(&parse->object.key, text) ?: end_object(parse, true);
	if (strcmp(name, "NextContinuationToken") == 0 && *text) {
		parse->token_is_marker = false;
		return keep(&page->token, text);
	}
	if (strcmp(name, "NextMarker") == 0 && *text && !page->token) {
		parse->token_is_marker = true;
		return keep(&page->token, text);
	}
	text_trim(text);
	if (strcmp(name, "CommonPrefixes") == 0 && *text)
		return -EBADMSG;
	if (strcmp(name, "IsTruncated") == 0) {
		page->truncated = strcasecmp(text, "true") == 0;
		parse->has_end = page->truncated || strcasecmp(text, "false") == 0;
	}
	page->is_old |= strcmp(name, "Marker") == 0;
	parse->encoded |= strcmp(name, "EncodingType") == 0 && strcmp(text, "url") == 0;
	return 0;
}

static int read_element(const char *path, char *text, void *arg)
{
	const char *name = strchr(path + 1, '/');

	if (!name)
		return strncmp(path, "/ListBucket", strlen("/ListBucket")) == 0 ? 0 : -EBADMSG;
	if (strncmp(name, "/Contents/", strlen("/Contents/")) == 0)
		return read_object_field(arg, name + strlen("/Contents/"), text);
	return read_page_field(arg, name + 1, text);
}

int s3_page_parse(struct s3_page *page, const char *xml, size_t length)
{
	struct parse parse = { page };
	int rc;

	*page = (struct s3_page){ 0 };
	rc = xml_read(xml, length, read_element, &parse);
	free(parse.object.key);
	free(parse.object.etag);
	if (rc < 0 || !parse.has_end)
		return rc < 0 ? rc : -EBADMSG;
	/* Only now, since the reply may name its encoding last. */
	for (struct s3_object *object = page->objects;
	     page->count && object < page->objects + page->count; object++)
		object->key_length = parse.encoded ? url_decode(object->key) : strlen(object->key);
	if (page->token)
		page->is_old = parse.token_is_marker;
	if (page->token && page->is_old && parse.encoded)
		url_decode(page->token);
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
