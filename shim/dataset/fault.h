/*
 * Survives a fault in a mapping of the cache, whose disk has failed or whose file was cut short.
 *
 * The SIGBUS handler notes which part the dataset has lost, and makes the catalog outdated. It then
 * replaces the mapping with zeros, and the instruction runs again. So code that reads a mapping
 * must check the dataset or the catalog afterwards, and discard what it has read if there was a
 * fault.
 */
#ifndef SHIM_DATASET_FAULT_H
#define SHIM_DATASET_FAULT_H

#include "shim/base/shim.h"

/* Handles a fault, for the SIGBUS handler. Returns false if the address is not in our mappings. */
bool fault_absorb(const void *address);

/*
 * Returns false if this thread's latest mapping faulted while its file was being opened. Call it
 * with the lock, just after the opening.
 */
bool fault_latest_is_intact(void);

#endif
