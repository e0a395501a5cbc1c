/* Runs the checks in turn: first the job's environment, then the cache, and then the node. */
#include "tools/doctor/doctor.h"

#include "tools/options/options.h"

/* Parses an empty command line, which leaves just the options that come from variables. */
static void read_job_options(struct doctor_job *job)
{
	char *argv[] = { "doctor", NULL };
	struct options options;

	if (options_parse(&options, SCOPE_JOB, 1, argv)) {
		job->has_min_free = options_min_free(&options, &job->min_free);
		job->misses_fail = options.values[OPTION_ON_MISS].number == ON_MISS_ERROR;
	}
	options_release(&options);
}

void doctor_run(struct doctor *doctor, const char *drives)
{
	struct doctor_job job = { 0 };
	char shim[PATH_MAX];
	unsigned most_packs;

	/* Parsing a bad variable would report it a second time. */
	if (doctor_check_variables(doctor))
		read_job_options(&job);
	if (doctor_check_shim(doctor, shim))
		job.shim = shim;
	most_packs = doctor_check_cache(doctor, drives, &job);
	doctor_check_uring(doctor);
	doctor_check_descriptors(doctor, most_packs);
}
