/* The flags that enforce a plan. */
#ifndef TOOLS_PLAN_FLAGS_H
#define TOOLS_PLAN_FLAGS_H

#include "tools/plan/plan.h"
#include "tools/util/text.h"

/* An estimate of what a dataset takes of the disk beside its cached bytes. */
uint64_t flags_overhead(const struct plan *plan, size_t dataset);

/* Like "--max-size 1536G": the cached bytes and the overhead, rounded up. */
struct short_text flags_max_size(const struct plan *plan, size_t dataset);
/* What each job that has bandwidth may have beyond that. */
uint64_t flags_margin(const struct plan *plan);
/* Like "--max-rate 200M", rounded down. The rate must not be 0. */
struct short_text flags_max_rate(uint64_t rate);

#endif
