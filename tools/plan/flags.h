/* Turns a plan into the flags that enforce it. */
#ifndef TOOLS_PLAN_FLAGS_H
#define TOOLS_PLAN_FLAGS_H

#include "tools/plan/plan.h"
#include "tools/util/text.h"

/* Estimates the disk space that a dataset needs beyond its cached bytes. */
uint64_t flags_overhead(const struct plan *plan, size_t dataset);
/* Gives a flag such as "--max-size 1536G": the cached bytes and the overhead, rounded up. */
struct short_text flags_max_size(const struct plan *plan, size_t dataset);

/* Returns the extra bytes a second that each job may have, if the plan gives it any bandwidth. */
uint64_t flags_margin(const struct plan *plan);
/* Gives a flag such as "--max-rate 200M", rounded down. The rate must not be 0. */
struct short_text flags_max_rate(uint64_t rate);

#endif
