/*
 * Survives a fault in a mapping of the cache, whose disk has failed or whose file was cut short.
 *
 * Zeros take the mapping's place, and the instruction runs again. Before that the catalog becomes
 * outdated and the dataset notes what it has lost. So whoever reads a mapping checks one of those
 * afterwards, and discards what it read.
 */
#ifndef SHIM_DATASET_FAULT_H
#define SHIM_DATASET_FAULT_H

#include "shim/base/shim.h"

/* For the signal handler. False if the address is none of ours. */
bool fault_absorb(const void *address);

/* Call with the lock, after opening a file. False if zeros took the place of its mapping. */
bool fault_latest_is_intact(void);

#endif
