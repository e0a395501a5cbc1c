#ifndef TOOLS_UTIL_THREADS_H
#define TOOLS_UTIL_THREADS_H

/*
 * Runs `work` on up to `count` threads, the caller's among them, and waits for all. It makes do
 * with fewer where the system allows no more, so any one of them must be able to finish the job.
 */
void threads_run(unsigned count, void *(*work)(void *arg), void *arg);

/* As threads_run(), for work that finds out as it goes how many threads it needs. */
struct threads {
	void *(*work)(void *arg);
	void *arg;

	/* Zero these. */
	_Atomic unsigned started;
	struct thread *_Atomic unjoined;
};

/* Starts with just the caller's thread, and waits for all. */
void threads_lead(struct threads *threads);
/* From within the work: adds threads until there are `count`, or the system allows no more. */
void threads_grow(struct threads *threads, unsigned count);

/* How many processors this process may use. */
unsigned threads_processors(void);

#endif
