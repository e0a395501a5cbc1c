/* Looks up the functions that real.h lists, and remembers their addresses. */
#include "shim/base/real.h"

#include <dlfcn.h>

#define AS_NAME(function, ...) { .name = #function },
#define AS_VERSION(id, function, its_version) { .name = #function, .version = (its_version) },

/* These are in the order of enum real_id. */
static const struct symbol {
	const char *name;
	const char *version; /* NULL for the default version */
} symbols[] = { REAL_SYSTEM_CALLS(AS_NAME) REAL_FUNCTIONS(AS_NAME) REAL_VERSIONED(AS_VERSION) };

void *_Atomic real_symbols[REAL_COUNT];
_Thread_local bool real_bypassed;

void *real_symbol(enum real_id id)
{
	void *address = real_symbols[id];
	int saved_errno;

	if (address)
		return address;
	saved_errno = errno;
	if (symbols[id].version)
		address = dlvsym(RTLD_NEXT, symbols[id].name, symbols[id].version);
	if (!address)
		address = dlsym(RTLD_NEXT, symbols[id].name);
	errno = saved_errno;
	real_symbols[id] = address;
	return address;
}

/*
 * Every function is looked up at the start. A later look-up could wait for the dynamic loader's
 * lock, or come in a signal handler, where dlsym() is not safe.
 */
void real_resolve_all(void)
{
	for (int id = 0; id < REAL_COUNT; id++)
		real_symbol(id);
	/*
	 * Clear the error for any symbol that libc lacks, or the program would
	 * take it for its own.
	 */
	dlerror();
}
