/* The paths that a job will read, as `fill --order` takes them. These report their errors. */
#ifndef TOOLS_PREFETCH_READ_ORDER_H
#define TOOLS_PREFETCH_READ_ORDER_H

#include "cachestore/host/read/index.h"
#include "cachestore/host/read/slots.h"
#include "cachestore/util/id_set.h"

#define READ_ORDER_LINES_MAX (UINT32_MAX - 1)

struct read_order_file {
	const char *name; /* NULL if there is none */
	const char *prefix;
	int fd;
	uint64_t hash; /* of its content */
};

/* "-" is stdin. Checks every line, so that a bad one shows before a long listing and not after. */
bool read_order_file_open(struct read_order_file *file, const char *name, const char *prefix);
/* Accepts one that is zeroed. */
void read_order_file_close(struct read_order_file *file);

/* Its files that have bytes, as one index has them. A `place` is a number in it, from 0. */
struct read_order {
	const struct cs_index *index;
	uint64_t *positions; /* for cs_index_at() */
	size_t count;
	size_t files; /* without the repeats */
	struct cs_id_set listed;
};

/* Release it either way. */
bool read_order_load(struct read_order *list, const struct read_order_file *file,
		     const struct cs_index *index);
void read_order_release(struct read_order *list);

struct cs_entry read_order_entry(const struct read_order *list, size_t place);
/* Whether it is not cached, and can be had alone: a member with no offset needs its whole shard. */
bool read_order_can_fetch(const struct cs_slots *slots, const struct cs_entry *entry);
/* The cost, as from cs_file_cost(), of all that can be fetched. */
uint64_t read_order_missing(const struct read_order *list, const struct cs_slots *slots);

#endif
