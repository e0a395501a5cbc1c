/* The checks of `larder doctor`. Each tells what it finds, and what to do about it. */
#ifndef TOOLS_DOCTOR_DOCTOR_H
#define TOOLS_DOCTOR_DOCTOR_H

#include <jansson.h>

#include "cachestore/host/read/index.h"
#include "cachestore/space/disk_usage.h"

#define DOCTOR_TEXT_MAX (2 * PATH_MAX)

enum verdict {
	VERDICT_OK,
	VERDICT_WARN, /* it works, but slowly or at a risk */
	VERDICT_FAIL,
	VERDICT_COUNT
};

struct doctor {
	json_t *list;	   /* NULL to print each finding as it comes */
	const char *topic; /* of the findings that follow */
	unsigned counts[VERDICT_COUNT];
};

/* `remedy` is NULL only where all is well. */
void doctor_say(struct doctor *doctor, enum verdict verdict, const char *remedy, const char *format,
		...) __attribute__((format(printf, 4, 5)));

#define doctor_ok(doctor, ...) doctor_say(doctor, VERDICT_OK, NULL, __VA_ARGS__)

/*
 * Runs `trial` in a process of its own, since it may hang or report. Returns its result, or
 * -ETIMEDOUT after so many seconds. `output` takes the start of what it wrote, with no
 * "larder: " before it.
 */
int doctor_try(int (*trial)(const void *arg), const void *arg, double seconds,
	       char output[DOCTOR_TEXT_MAX]);

/* In check_node.c. */
void doctor_check_drive(struct doctor *doctor, const char *dir, struct cs_min_free floor);
void doctor_check_uring(struct doctor *doctor);
/* `packs` is the most that a dataset has. */
void doctor_check_descriptors(struct doctor *doctor, unsigned packs);

/* In check_job.c. False if there is no shim that loads; else `shim` is the one that a job would
 * get. */
bool doctor_check_shim(struct doctor *doctor, char shim[PATH_MAX]);
void doctor_check_serving(struct doctor *doctor, const char *shim, const struct cs_dataset *dataset,
			  const struct cs_index *index);

/* In check_source.c. */
void doctor_check_source(struct doctor *doctor, const struct cs_dataset *dataset,
			 const struct cs_index *index);

/* In check_variables.c. Returns whether all are sound. */
bool doctor_check_variables(struct doctor *doctor);

/* In check_pool.c. It says nothing of a dataset that is in no pool. */
void doctor_check_pool(struct doctor *doctor, const struct cs_definition *definition);

#endif
