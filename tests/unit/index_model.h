/* A plain list of names, which the tests of the index publish and then compare the index with. */
#ifndef TESTS_UNIT_INDEX_MODEL_H
#define TESTS_UNIT_INDEX_MODEL_H

#include "tests/unit/support.h"

#define MODEL_NAMES_MAX 4000

struct model_name {
	char *path;
	struct cs_entry entry; /* its id is the published one, from the first publication on */
	bool is_removed;
};

extern struct model {
	struct model_name names[MODEL_NAMES_MAX];
	size_t count;
} model;

/* The path is copied, but not the entry's strings. */
struct model_name *model_add(const char *path, struct cs_entry entry);
/* Adds a directory with that many files, whose random names have `name_length` bytes. */
void model_add_files(const char *dir, int count, size_t name_length);
/* Publishes the names that are not removed, in the sample dataset. */
void model_publish(void);

/* These insist that the index gives the model's answer or -EBADMSG, and return false for that. */
bool model_check_name(const struct cs_index *index, const struct model_name *name);
bool model_check_listing(const struct cs_index *index, const char *dir);
bool model_check_scan(const struct cs_index *index);
/* Does the above for every name and directory, and returns how many gave -EBADMSG. */
unsigned model_check(const struct cs_index *index);

#endif
