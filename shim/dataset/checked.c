/* Opens a dataset's checked set at its first use, and tells which reads may rely on it. */
#include "shim/dataset/checked.h"

#include <inttypes.h>

#include "cachestore/host/base/io.h"
#include "shim/base/critical.h"
#include "shim/base/log.h"

/* The page cache is faster than this, and a drive with the kernel's work for it is slower. */
#define QUICK_NANOSECONDS 8000
#define QUICK_BYTES_PER_NANOSECOND 5

static void open_set(struct dataset *dataset)
{
	int rc = 0;

	critical_lock();
	if (!dataset->checked_set_was_tried)
		rc = cs_checked_set_open(&dataset->checked_set, &dataset->stored,
					 dataset->index.totals.bytes);
	dataset->checked_set_was_tried = true;
	critical_unlock();
	if (rc < 0)
		log_debug("checking every read of '%s': %s", dataset->prefix, cs_strerror(rc));
}

const struct cs_checked_set *checked_set_of(struct dataset *dataset)
{
	static const struct cs_checked_set closed;

	if (dataset->lost & DATASET_CHECKED_SET)
		return &closed;
	if (!dataset->checked_set_was_tried)
		open_set(dataset);
	return &dataset->checked_set;
}

void checked_forget(struct dataset *dataset, struct pack_range range)
{
	cs_checked_set_remove(checked_set_of(dataset), range.pack->number,
			      cs_checked_set_index(range.offset),
			      cs_checked_set_index(range.offset + range.length - 1));
}

uint64_t checked_start_read(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return cs_nanoseconds(now);
}

bool checked_read_was_quick(uint64_t started, size_t length)
{
	const uint64_t taken = checked_start_read() - started;

	return taken < QUICK_NANOSECONDS + length / QUICK_BYTES_PER_NANOSECOND;
}

void checked_report_damage(struct dataset *dataset, uint64_t id)
{
	log_debug("the cached bytes of file %" PRIu64 " in '%s' are damaged", id, dataset->prefix);
}
