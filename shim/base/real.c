#include "shim/base/real.h"

#include <dlfcn.h>

#define AS_NAME(name, ...) { #name, NULL },
#define AS_VERSION(id, name, version) { #name, version },

static const struct symbol {
	const char *name, *version;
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

/* All at once: later, a look-up could wait for the loader's lock, or come in a signal handler. */
void real_resolve_all(void)
{
	for (int id = 0; id < REAL_COUNT; id++)
		real_symbol(id);
	dlerror(); /* a symbol that this libc lacks is not the program's error */
}
