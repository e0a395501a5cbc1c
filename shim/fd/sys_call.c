/*
 * The shim's definition of sys_call(), through which cachestore/host/ makes its system calls; see
 * cachestore/host/base/sys.h. They go straight to the kernel. The shim's own files are compiled
 * with SYS_DIRECT, so they do not come through here, and look after the fd cache themselves.
 */

#include <unistd.h>

#include "cachestore/host/base/sys.h"
#include "shim/base/real.h"
#include "shim/fd/fd_cache.h"

#ifdef SYS_DIRECT_IS_EXTERN
/* sys.h has no assembly for this processor, so libc's syscall() enters the kernel. */
long sys_direct(long number, long a, long b, long c, long d, long e, long f)
{
	return SHIM_RESULT(REAL(syscall)(number, a, b, c, d, e, f));
}
#endif

/*
 * cachestore/ knows nothing of the fd cache, so this function applies its rules. The fd cache is
 * emptied before an open, because its placeholders may have the last free numbers, and because a
 * file that is opened for the program must get the lowest one.
 */
long sys_call(long number, long a, long b, long c, long d, long e, long f)
{
	if (number == SYS_openat)
		fd_cache_close_all();
	else if (number == SYS_close)
		fd_cache_note_closing((int)a);
	return sys_direct(number, a, b, c, d, e, f);
}
