/* Keeps the hash of one path for each thread, since the thread that finds damage makes the miss. */
#include "shim/dataset/damage_note.h"

#include <string.h>

#include "cachestore/host/base/hash.h"

static _Thread_local uint64_t noted;

/* The key is never 0, which stands for no file. */
static uint64_t key_of(const char *path)
{
	return cs_hash(path, strlen(path), 0) | 1;
}

void damage_note_set(const char *path)
{
	noted = key_of(path);
}

bool damage_note_names(const char *path)
{
	return noted == key_of(path);
}

void damage_note_clear(void)
{
	noted = 0;
}
