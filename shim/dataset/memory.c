/*
 * Packs are divided into regions, and each region has a fixed rank between 0 and 1. A file is
 * admitted if the rank of its region is below the fraction of the working set that fits. So when
 * the job's own memory grows, the part that is admitted shrinks, but is otherwise the same.
 *
 * One part of a working set is as good to have as another. So while enough of it is in memory, as
 * after a first epoch, nothing is admitted: that would only evict files that are still to be read.
 */
#include "shim/dataset/memory.h"

#include <inttypes.h>
#include <sys/param.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/base/memory_limit.h"
#include "cachestore/host/runtime/working_set.h"
#include "shim/base/critical.h"
#include "shim/base/log.h"
#include "shim/base/slab.h"

/* Small files share pages with their neighbours, so neighbours must be admitted together. */
#define REGION_SIZE (256 << 10)
#define RANK_BITS 12
/* The multiples of this number, which is 2^64 over the golden ratio, are evenly spread. */
#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)
/* One part in this many is left spare, since keeping too much costs far more than too little. */
#define SPARE_DIVISOR 10
#define NANOSECONDS_PER_SECOND 1000000000

/* These are written with the lock, and read without it. */
static struct cs_working_set *_Atomic working_set; /* NULL while the datasets fit whole */
static _Atomic uint64_t budget;			   /* how many bytes of packs may be kept */
static _Atomic time_t measured_at;

/* The lock guards these. */
static struct cs_cgroup cgroup;
static struct cs_mapping working_sets;

static uint64_t name_of(const struct cs_open_pack *pack)
{
	return cs_hash(&pack->number, sizeof(pack->number), pack->dataset_seed);
}

bool memory_note_open(struct pack_range file)
{
	struct cs_working_set *set = working_set;
	uint64_t name, rank, size;

	if (!set)
		return true;
	name = name_of(file.pack);
	cs_working_set_touch(set, name, file.offset, file.length);
	size = cs_working_set_size(set);
	if (size <= budget)
		return true;
	/* Without RWF_NOWAIT, a file that is not admitted is dropped even if it was in memory. */
	if (file.pack->has_nowait && !cs_working_set_needs_refill(set, budget))
		return false;
	rank = (name + file.offset / REGION_SIZE * GOLDEN) >> (64 - RANK_BITS);
	return rank * (size >> RANK_BITS) < budget;
}

/* The sizes of the datasets that this process uses. */
struct demand {
	uint64_t files;
	uint64_t metadata; /* the indexes and the slots */
};

static struct demand demand_of(const struct catalog *catalog)
{
	struct demand demand = { 0 };

	for (const struct dataset *dataset = catalog->datasets; dataset; dataset = dataset->next) {
		if (dataset->state != DATASET_LOADED)
			continue;
		demand.files += dataset->index.totals.bytes;
		demand.metadata += dataset->index.map_length;
		demand.metadata += dataset->index.totals.files * sizeof(struct cs_disk_slot);
	}
	return demand;
}

static int measure(struct cs_memory *out)
{
	char *buffer = slab_get_text();
	int rc;

	if (!buffer)
		return -ENOMEM;
	if (cgroup.version == 0)
		cs_cgroup_find(&cgroup, "/proc", buffer);
	rc = cs_memory_measure(out, "/proc", &cgroup, buffer);
	slab_put_text(buffer);
	return rc;
}

/* The metadata is among the mapped files, but only as far as today's workers have touched it. */
static uint64_t budget_of(const struct cs_memory *memory, const struct demand *demand)
{
	const uint64_t reserved = MAX(memory->mapped, demand->metadata);
	const uint64_t rest = memory->room - MIN(memory->room, reserved);

	return rest - rest / SPARE_DIVISOR;
}

/* Returns NULL if there is no file to keep it in. The kernel's own policy then applies. */
static struct cs_working_set *find_working_set(const struct cs_memory *memory)
{
	const time_t now = (time_t)(cs_now() / NANOSECONDS_PER_SECOND);

	if (!working_sets.start && cs_working_sets_open(&working_sets, config.cache.dir) < 0)
		return NULL;
	/* The SIGBUS handler must find the mapping from the first time that it is touched. */
	atomic_signal_fence(memory_order_seq_cst);
	return cs_working_set_find(working_sets, memory->id, memory->limit, now);
}

static void update(const struct catalog *catalog)
{
	const struct demand demand = demand_of(catalog);
	struct cs_working_set *set = NULL;
	struct cs_memory memory;

	if (measure(&memory) < 0)
		return;
	budget = budget_of(&memory, &demand);
	if (demand.files > budget)
		set = find_working_set(&memory);
	if (set && !working_set)
		log_debug("the memory has room for %" PRIu64 " of the datasets' %" PRIu64 " bytes",
			  (uint64_t)budget, demand.files);
	working_set = set;
}

void memory_note_cold_read(struct pack_range file, const struct catalog *catalog)
{
	struct cs_working_set *set = working_set;
	const time_t now = sys_coarse_seconds();

	if (set)
		cs_working_set_note_cold(set, name_of(file.pack), file.offset, file.length);
	if (measured_at == now || atomic_exchange(&measured_at, now) == now)
		return;
	critical_lock();
	update(catalog);
	critical_unlock();
}

bool memory_is_short(void)
{
	return working_set != NULL;
}

/* The zeros that replace the mapping are this process's own sets, which the next update sets up. */
bool memory_note_fault(const void *address, struct cs_mapping *mapping)
{
	if (!cs_mapping_has(working_sets, address))
		return false;
	*mapping = working_sets;
	measured_at = 0;
	return true;
}
