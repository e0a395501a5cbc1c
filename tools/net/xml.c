/*
 * Turns expat's events into one call for each element, with that element's path and text. The
 * document comes from a server, so both have a fixed limit. Attributes are ignored.
 */
#include "tools/net/xml.h"

#include <ctype.h>
#include <errno.h>
#include <expat.h>
#include <limits.h>
#include <string.h>

struct reader {
	XML_Parser parser;
	int (*visit)(const char *path, char *text, void *arg);
	void *arg;
	int error; /* the first one */
	size_t path_length, text_length;
	char path[XML_PATH_MAX], text[XML_TEXT_MAX];
};

static void fail(struct reader *reader, int rc)
{
	if (reader->error == 0) {
		reader->error = rc;
		XML_StopParser(reader->parser, XML_FALSE);
	}
}

static void start_element(void *arg, const char *name, const char **attributes)
{
	struct reader *reader = arg;
	const char *colon = strchr(name, ':');

	(void)attributes;
	/* The prefix of a namespace is dropped. */
	if (colon)
		name = colon + 1;
	if (reader->path_length + strlen(name) + sizeof("/") > sizeof(reader->path)) {
		fail(reader, -EBADMSG);
		return;
	}
	reader->path[reader->path_length++] = '/';
	reader->path_length = stpcpy(reader->path + reader->path_length, name) - reader->path;
	reader->text_length = 0;
}

static void end_element(void *arg, const char *name)
{
	struct reader *reader = arg;
	int rc;

	(void)name;
	/* expat may still end an element after it has been told to stop. */
	if (reader->error < 0)
		return;
	reader->text[reader->text_length] = '\0';
	rc = reader->visit(reader->path, reader->text, reader->arg);
	if (rc < 0)
		fail(reader, rc);
	reader->path_length = strrchr(reader->path, '/') - reader->path;
	reader->path[reader->path_length] = '\0';
	reader->text_length = 0;
}

static void add_text(void *arg, const char *text, int length)
{
	struct reader *reader = arg;

	if ((size_t)length >= sizeof(reader->text) - reader->text_length) {
		fail(reader, -EBADMSG);
		return;
	}
	memcpy(reader->text + reader->text_length, text, length);
	reader->text_length += length;
}

/* A DOCTYPE may declare entities that expand without bound. */
static void refuse_doctype(void *arg, const char *name, const char *system, const char *public,
			   int has_subset)
{
	(void)name, (void)system, (void)public, (void)has_subset;
	fail(arg, -EBADMSG);
}

int xml_read(const char *document, size_t length,
	     int (*visit)(const char *path, char *text, void *arg), void *arg)
{
	struct reader reader = { .visit = visit, .arg = arg };
	enum XML_Status status;

	if (length == 0 || length > INT_MAX)
		return -EBADMSG;
	reader.parser = XML_ParserCreate(NULL);
	if (!reader.parser)
		return -ENOMEM;
	XML_SetUserData(reader.parser, &reader);
	XML_SetElementHandler(reader.parser, start_element, end_element);
	XML_SetCharacterDataHandler(reader.parser, add_text);
	XML_SetStartDoctypeDeclHandler(reader.parser, refuse_doctype);
	status = XML_Parse(reader.parser, document, (int)length, XML_TRUE);
	XML_ParserFree(reader.parser);
	if (reader.error < 0)
		return reader.error;
	return status == XML_STATUS_OK ? 0 : -EBADMSG;
}

struct search {
	const char *suffix;
	char *out;
	size_t size;
};

static bool ends_with(const char *text, const char *suffix)
{
	const size_t length = strlen(text), suffix_length = strlen(suffix);

	return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

static int copy_if_wanted(const char *path, char *text, void *arg)
{
	const struct search *search = arg;

	if (ends_with(path, search->suffix) && strlen(text) < search->size)
		stpcpy(search->out, text);
	return 0;
}

bool xml_find(const char *document, size_t length, const char *suffix, char *out, size_t size)
{
	struct search search = { .suffix = suffix, .out = out, .size = size };

	*out = '\0';
	if (xml_read(document, length, copy_if_wanted, &search) < 0)
		*out = '\0';
	return *out != '\0';
}

static bool is_one_word(const char *text)
{
	while (isalnum((unsigned char)*text))
		text++;
	return *text == '\0';
}

void xml_find_code(const char *document, size_t length, char out[XML_CODE_MAX])
{
	xml_find(document, length, "/Error/Code", out, XML_CODE_MAX);
	if (!is_one_word(out))
		*out = '\0';
}
