/*
 * Runs one function on several threads, of which the caller's is one. Fewer threads run if the
 * system allows no more, so any one of them must be able to finish the work alone.
 */
#ifndef TOOLS_UTIL_THREADS_H
#define TOOLS_UTIL_THREADS_H

/* Runs `work` on up to `count` threads, and waits for them all. */
void threads_run(unsigned count, void *(*work)(void *arg), void *arg);

/* Work that finds out as it goes how many threads it needs uses this in place of threads_run(). */
struct threads {
	void *(*work)(void *arg);
	void *arg;

	/* The rest is private, and starts as zeros. */
	_Atomic unsigned started;	 /* not counting the caller's thread */
	struct thread *_Atomic unjoined; /* a list */
};

/* Runs the work on the caller's thread, and then waits for all the threads that were added. */
void threads_run_and_join(struct threads *threads);
/* Adds threads until `count` have run the work. Any thread that is running it may call this. */
void threads_grow(struct threads *threads, unsigned count);

/* Returns how many processors this process may use. */
unsigned threads_processors(void);

#endif
