/* Reads the plain XML of S3's replies, through expat. */
#ifndef TOOLS_NET_XML_H
#define TOOLS_NET_XML_H

#include <stdbool.h>
#include <stddef.h>

#define XML_TEXT_MAX 16384
#define XML_PATH_MAX 256
#define XML_CODE_MAX 48

/*
 * Calls `visit` at the end of each element, until it fails. `path` is like "/Error/Code", and
 * `text` is the element's own, which `visit` may change.
 *
 * -EBADMSG: the document is broken or cut short, has a DOCTYPE, or passes the limits above.
 */
int xml_read(const char *document, size_t length,
	     int (*visit)(const char *path, char *text, void *arg), void *arg);

/* Copies the text of the element whose path ends in `tail`. Empty if there is none that fits. */
bool xml_find(const char *document, size_t length, const char *tail, char *out, size_t size);
/* The code in one of AWS's error replies, if it is one word. Otherwise it is empty. */
void xml_find_code(const char *document, size_t length, char out[XML_CODE_MAX]);

#endif
