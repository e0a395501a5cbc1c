/* Keeps a process behind while a job runs, for `larder run --report`. */
#ifndef TOOLS_JOB_SUPERVISE_H
#define TOOLS_JOB_SUPERVISE_H

#include "tools/options/options.h"

/*
 * Forks, and returns true in the child, which should then execute the job. The parent never
 * returns: it passes signals on to the job, prints the report when the job has ended, and then ends
 * in the same way as the job did. Returns false if the job cannot be started.
 */
bool supervise_job(const struct options *options);

#endif
