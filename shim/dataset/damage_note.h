/*
 * Remembers the file whose cached copy this thread has last found damaged. The miss that follows is
 * then known for what it is, both to the agent and in a message. A file goes by its canonical path.
 */
#ifndef SHIM_DATASET_DAMAGE_NOTE_H
#define SHIM_DATASET_DAMAGE_NOTE_H

#include <stdbool.h>

void damage_note_set(const char *path);
bool damage_note_names(const char *path);
/* Call this once the agent has given bytes, so that the file's later misses are ordinary ones. */
void damage_note_clear(void);

#endif
