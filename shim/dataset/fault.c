#include "shim/dataset/fault.h"

#include <sys/mman.h>

#include "shim/base/critical.h"
#include "shim/dataset/catalog.h"

static bool replace_with_zeros(struct cs_mapping mapping)
{
	return SYS(mmap, mapping.start, mapping.length, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1) >= 0;
}

/* Returns the mapping that has the address, or an empty one. */
static struct cs_mapping note_fault(const void *address)
{
	struct cs_mapping mapping = { 0 };
	bool is_first_fault = false;

	if (dataset_note_fault(address, &mapping, &is_first_fault) ||
	    catalog_note_fault(address, &mapping, &is_first_fault)) {
		if (is_first_fault)
			catalog_outdate();
	} else if (cs_mapping_has(cs_mapping_latest, address)) {
		mapping = cs_mapping_latest;
		cs_mapping_latest.length = 0;
	}
	return mapping;
}

bool fault_absorb(const void *address)
{
	struct cs_mapping mapping;
	bool absorbed;

	critical_lock();
	mapping = note_fault(address);
	absorbed = mapping.length > 0 && replace_with_zeros(mapping);
	critical_unlock();
	return absorbed;
}

bool fault_latest_is_intact(void)
{
	atomic_signal_fence(memory_order_seq_cst);
	return !cs_mapping_latest.start || cs_mapping_latest.length > 0;
}
