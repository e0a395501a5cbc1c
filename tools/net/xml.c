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
	int error;
	size_t path_length, text_length;
	char path[XML_PATH_MAX], text[XML_TEXT_MAX];
};

static void stop(struct reader *reader, int rc)
{
	if (rc < 0 && reader->error == 0) {
		reader->error = rc;
		XML_StopParser(reader->parser, XML_FALSE);
	}
}

static void start_element(void *arg, const char *name, const char **attributes)
{
	struct reader *reader = arg;
	const char *colon = strchr(name, ':');

	(void)attributes;
	name = colon ? colon + 1 : name;
	if (reader->path_length + strlen(name) + sizeof("/") > sizeof(reader->path)) {
		stop(reader, -EBADMSG);
		return;
	}
	reader->path[reader->path_length++] = '/';
	reader->path_length = stpcpy(reader->path + reader->path_length, name) - reader->path;
	reader->text_length = 0;
}

static void end_element(void *arg, const char *name)
{
	struct reader *reader = arg;

	(void)name;
	if (reader->error < 0)
		return;
	reader->text[reader->text_length] = '\0';
	stop(reader, reader->visit(reader->path, reader->text, reader->arg));
	reader->path_length = strrchr(reader->path, '/') - reader->path;
	reader->path[reader->path_length] = '\0';
	reader->text_length = 0;
}

static void add_text(void *arg, const char *text, int length)
{
	struct reader *reader = arg;

	if ((size_t)length >= sizeof(reader->text) - reader->text_length) {
		stop(reader, -EBADMSG);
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
	stop(arg, -EBADMSG);
}

int xml_read(const char *document, size_t length,
	     int (*visit)(const char *path, char *text, void *arg), void *arg)
{
	struct reader reader = { XML_ParserCreate(NULL), visit, arg };

	if (!reader.parser)
		return -ENOMEM;
	XML_SetUserData(reader.parser, &reader);
	XML_SetElementHandler(reader.parser, start_element, end_element);
	XML_SetCharacterDataHandler(reader.parser, add_text);
	XML_SetStartDoctypeDeclHandler(reader.parser, refuse_doctype);
	if (length == 0 || length > INT_MAX ||
	    XML_Parse(reader.parser, document, (int)length, XML_TRUE) != XML_STATUS_OK)
		reader.error = reader.error ?: -EBADMSG;
	XML_ParserFree(reader.parser);
	return reader.error;
}

struct search {
	const char *tail;
	char *out;
	size_t size;
};

static int match(const char *path, char *text, void *arg)
{
	const struct search *search = arg;
	const size_t length = strlen(path), tail = strlen(search->tail);

	if (length >= tail && strcmp(path + length - tail, search->tail) == 0 &&
	    strlen(text) < search->size)
		stpcpy(search->out, text);
	return 0;
}

bool xml_find(const char *document, size_t length, const char *tail, char *out, size_t size)
{
	struct search search = { tail, out, size };

	*out = '\0';
	if (xml_read(document, length, match, &search) < 0)
		*out = '\0';
	return *out != '\0';
}

void xml_find_code(const char *document, size_t length, char out[XML_CODE_MAX])
{
	xml_find(document, length, "/Error/Code", out, XML_CODE_MAX);
	for (const char *letter = out; *letter; letter++)
		if (!isalnum((unsigned char)*letter))
			*out = '\0';
}
