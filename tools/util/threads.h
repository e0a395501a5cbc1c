#ifndef TOOLS_UTIL_THREADS_H
#define TOOLS_UTIL_THREADS_H

/*
 * Runs `work` on up to `count` threads, the caller's among them, and waits for all. It makes do
 * with fewer where the system allows no more, so any one of them must be able to finish the job.
 */
void threads_run(unsigned count, void *(*work)(void *arg), void *arg);

/* How many processors this process may use. */
unsigned threads_processors(void);

#endif
