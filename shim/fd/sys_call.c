/*
 * The shim's side of cachestore/host/base/sys.h: the store's system calls go straight to the
 * kernel.
 */

#include <unistd.h>

#include "cachestore/host/base/sys.h"
#include "shim/base/real.h"
#include "shim/fd/fd_cache.h"

#ifdef SYS_DIRECT_IS_EXTERN
long sys_direct(long number, long a, long b, long c, long d, long e, long f)
{
	return SHIM_RESULT(REAL(syscall)(number, a, b, c, d, e, f));
}
#endif

/*
 * The store knows nothing of the fd cache, so that is kept true here. Its placeholders may have the
 * last free numbers, and a large file that is opened for the program must get the lowest one.
 */
long sys_call(long number, long a, long b, long c, long d, long e, long f)
{
	if (number == SYS_openat)
		fd_cache_close_all();
	else if (number == SYS_close)
		fd_cache_note_closing((int)a);
	return sys_direct(number, a, b, c, d, e, f);
}
