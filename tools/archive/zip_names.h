/*
 * Keeps the names in a zip file as they are. If a name is marked as UTF-8, libarchive normalises
 * it, joining each letter and its accent into one character, and has no option against that. The
 * name would then differ from the one that unzip gives, and from the one in any list of labels.
 */
#ifndef TOOLS_ARCHIVE_ZIP_NAMES_H
#define TOOLS_ARCHIVE_ZIP_NAMES_H

#include <archive_entry.h>

#include "tools/archive/input.h"

/*
 * Gives the member whose header has just been read the name and link target that the file has.
 * Does nothing unless the input is a zip that can be read at any offset.
 */
void zip_names_restore(const struct input *input, struct archive_entry *member);

#endif
