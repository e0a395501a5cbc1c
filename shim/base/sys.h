/* System calls for the shim's own purposes: no hook sees them, and they leave errno alone. */
#ifndef SHIM_BASE_SYS_H
#define SHIM_BASE_SYS_H

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

/* SYS(close, fd) returns the result or a negative errno. */
#define SYS(name, ...) SYS_NUMBER(SYS_##name __VA_OPT__(, ) __VA_ARGS__)
#define SYS_NUMBER(...) SYS_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYS_PADDED(n, a, b, c, d, e, f, ...)                                                       \
	sys_call(n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

#if defined(__x86_64__) && !defined(SHIM_PORTABLE) && !defined(__clang_analyzer__)
#define SHIM_X86_64
static inline long sys_call(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}
#elif defined(__aarch64__) && !defined(SHIM_PORTABLE) && !defined(__clang_analyzer__)
static inline long sys_call(long number, long a, long b, long c, long d, long e, long f)
{
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
	register long x5 __asm__("x5") = f;

	__asm__ volatile("svc 0"
			 : "+r"(x0)
			 : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
			 : "memory");
	return x0;
}
#else
#define SYS_THROUGH_LIBC
long sys_call(long number, long a, long b, long c, long d, long e, long f);
#endif

static inline int sys_open(const char *path, int flags)
{
	return SYS(openat, AT_FDCWD, path, flags, 0600);
}

static inline int sys_stat(int dirfd, const char *path, struct stat *st, int flags)
{
	*st = (struct stat){ 0 };
	return SYS(newfstatat, dirfd, path, st, flags);
}

static inline int sys_fstat(int fd, struct stat *st)
{
	return sys_stat(fd, "", st, AT_EMPTY_PATH);
}

/* Whole seconds that only go forward, and are never 0. The kernel is not entered. */
static inline time_t sys_coarse_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return now.tv_sec + 1;
}

#define SYS_FD_PATH_MAX sizeof("/proc/thread-self/fd/-2147483647")

/* The name of a descriptor under /proc. */
char *sys_fd_path(char out[SYS_FD_PATH_MAX], int fd);
/* As readlink, with a NUL. -ENAMETOOLONG rather than a part. */
long sys_readlink(const char *path, char *out, unsigned long size);
/* Zeroed private memory, or NULL. */
void *sys_allocate(unsigned long size);
/* Makes each missing directory of an absolute path, from byte `from` on. */
int sys_make_dirs(char *path, unsigned long from, mode_t mode);

#endif
