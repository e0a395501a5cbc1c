/* The paths that a job will read, as `fill --order` takes them. These report their errors. */
#ifndef TOOLS_PREFETCH_READ_ORDER_H
#define TOOLS_PREFETCH_READ_ORDER_H

#include "cachestore/host/read/index.h"
#include "cachestore/host/read/slots.h"
#include "cachestore/util/id_set.h"

#define ORDER_LINES_MAX (UINT32_MAX - 1)

struct order_file {
	const char *name; /* NULL if there is none */
	const char *prefix;
	int fd;
	uint64_t hash; /* of its content */
};

/* "-" is stdin. Checks every line, so that a bad one shows before a long listing and not after. */
bool order_file_open(struct order_file *file, const char *name, const char *prefix);
/* Accepts one that is zeroed. */
void order_file_close(struct order_file *file);

/* Its files that have bytes, as one index has them. A `place` is a number in it, from 0. */
struct order_list {
	const struct cs_index *index;
	uint64_t *positions; /* for cs_index_at() */
	size_t count;
	size_t files; /* without the repeats */
	struct cs_ids listed;
};

/* Release it either way. */
bool order_list_load(struct order_list *list, const struct order_file *file,
		     const struct cs_index *index);
void order_list_release(struct order_list *list);

struct cs_entry order_list_entry(const struct order_list *list, size_t place);
/* Whether it is not cached, and can be had alone: a member with no offset needs its whole shard. */
bool order_can_fetch(const struct cs_slots *slots, const struct cs_entry *entry);
/* The cost, as from cs_writer_cost(), of all that can be fetched. */
uint64_t order_list_missing(const struct order_list *list, const struct cs_slots *slots);

#endif
