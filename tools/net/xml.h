/* Reads the plain XML of S3's replies, through expat. */
#ifndef TOOLS_NET_XML_H
#define TOOLS_NET_XML_H

#include <stdbool.h>
#include <stddef.h>

#define XML_TEXT_MAX 16384
#define XML_PATH_MAX 256
#define XML_CODE_MAX 48

/*
 * Calls `visit` at the end of each element. `path` is like "/Error/Code", and `text` is the
 * element's own text, which `visit` may change. If `visit` fails, its error is returned at once.
 *
 * -EBADMSG: the document is broken or cut short, has a DOCTYPE, or exceeds the limits above.
 */
int xml_read(const char *document, size_t length,
	     int (*visit)(const char *path, char *text, void *arg), void *arg);

/*
 * Copies the text of the last element whose path ends in `suffix` and whose text fits. If there is
 * none, or it is empty, or the document is broken, `out` is empty and the result is false.
 */
bool xml_find(const char *document, size_t length, const char *suffix, char *out, size_t size);
/*
 * Copies the code from one of AWS's error replies. `out` is empty unless the code is one word,
 * since other text from a server may hold a secret, and must not be shown.
 */
void xml_find_code(const char *document, size_t length, char out[XML_CODE_MAX]);

#endif
