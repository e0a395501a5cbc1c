/* Stays behind while a job runs, to tell what it read. */
#ifndef TOOLS_JOB_SUPERVISE_H
#define TOOLS_JOB_SUPERVISE_H

#include "tools/options/options.h"

/*
 * Returns true in a new process, which is to become the job. This one passes signals on to it,
 * reports when it has ended, and ends in the same way. False, with a report, if that cannot be
 * done.
 */
bool supervise_job(const struct options *options);

#endif
