/*
 * Wraps the calls that create a process or run a program, so that the shim can first prepare the
 * descriptors that will be inherited. fork() needs no wrapper, because it runs the handlers that
 * shim/ops/process.c registers with pthread_atfork(). posix_spawn() is in spawn.c.
 *
 * The exec functions may be called in a vfork child, which shares its parent's memory and never
 * returns if it succeeds. So they keep their buffers on the stack, where nothing has to be freed.
 */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim/base/sigbus.h"
#include "shim/file/materialize.h"
#include "shim/libc/libc.h"
#include "shim/ops/process.h"
#include "shim/path/route.h"

SHIM_EXPORT pid_t _Fork(void)
{
	pid_t child;

	/*
	 * Before glibc 2.34 there is no _Fork(), and only fork() leaves libc usable in the child.
	 */
	if (!REAL(_Fork))
		return fork();
	process_before_fork();
	child = REAL(_Fork)();
	process_after_fork();
	return child;
}

#ifdef SHIM_X86_64
/* The assembly below jumps here in both processes, with the result of the system call. */
__attribute__((used)) static long vfork_returned(long rc)
{
	critical_vfork_end();
	return shim_return(rc);
}

/*
 * vfork() cannot be wrapped in C. The child returns first, on its parent's stack, and goes on to
 * overwrite the wrapper's frame. So the return address waits in a register during the system call,
 * and each process puts it back on the stack.
 */
__asm__(".pushsection .text\n"
	".globl vfork\n"
	".type vfork, @function\n"
	"vfork:\n"
	"	endbr64\n"
	"	sub $8, %rsp\n" /* aligns the stack for the call */
	"	call process_before_vfork\n"
	"	add $8, %rsp\n"
	"	pop %rdi\n"
	"	mov $58, %eax\n" /* SYS_vfork */
	"	syscall\n"
	"	push %rdi\n"
	"	mov %rax, %rdi\n"
	"	jmp vfork_returned\n"
	".size vfork, . - vfork\n"
	".popsection");
#else
/*
 * Without assembly for the processor, vfork() is fork(). That is correct, but slow in a large
 * process.
 */
SHIM_EXPORT pid_t vfork(void)
{
	return fork();
}
#endif
SHIM_ALIAS(__vfork, vfork);

/* The program's function for a child of clone(), and its argument. */
struct clone_start {
	int (*function)(void *);
	void *arg;
};

/* Runs first in a child that has its own memory, and so its own copy of `start`. */
static int start_forked(void *arg)
{
	const struct clone_start *start = arg;

	process_after_fork();
	return start->function(start->arg);
}

/* Whether the child gets a copy of the memory and of this thread's variables, as from fork(). */
static bool is_like_fork(int flags)
{
	return !(flags & (CLONE_VM | CLONE_SETTLS));
}

/* Whether the child shares the memory while its parent waits, but has descriptors of its own. */
static bool is_like_vfork(int flags)
{
	return (flags & CLONE_VM) && (flags & CLONE_VFORK) && !(flags & CLONE_FILES);
}

SHIM_EXPORT int clone(int (*function)(void *), void *stack, int flags, void *arg, ...)
{
	struct clone_start start = { .function = function, .arg = arg };
	void *parent_tid, *tls, *child_tid;
	va_list args;
	int child;

	/* The caller may have left these out, but then its flags tell the kernel to ignore them. */
	va_start(args, arg);
	parent_tid = va_arg(args, void *);
	tls = va_arg(args, void *);
	child_tid = va_arg(args, void *);
	va_end(args);

	if (function && is_like_fork(flags)) {
		process_before_fork();
		child = REAL(clone)(start_forked, stack, flags, &start, parent_tid, tls, child_tid);
		process_after_fork();
	} else if (is_like_vfork(flags)) {
		process_before_vfork();
		child = REAL(clone)(function, stack, flags, arg, parent_tid, tls, child_tid);
		critical_vfork_end();
	} else {
		child = REAL(clone)(function, stack, flags, arg, parent_tid, tls, child_tid);
	}
	return child;
}

SHIM_EXPORT int execve(const char *path, char *const argv[], char *const envp[])
{
	return shim_return(process_exec(AT_FDCWD, path, argv, envp, 0));
}

SHIM_EXPORT int execveat(int dirfd, const char *path, char *const argv[], char *const envp[],
			 int flags)
{
	return shim_return(process_exec(dirfd, path, argv, envp, flags));
}

SHIM_EXPORT int execv(const char *path, char *const argv[])
{
	return shim_return(process_exec(AT_FDCWD, path, argv, environ, 0));
}

SHIM_EXPORT int fexecve(int fd, char *const argv[], char *const envp[])
{
	materialize_fd(fd);
	inherit_by_exec();
	return SIGBUS_INHERITED(REAL(fexecve)(fd, argv, envp));
}

SHIM_EXPORT int execvpe(const char *file, char *const argv[], char *const envp[])
{
	char buffer[PATH_MAX];

	inherit_by_exec();
	/* A name without a slash is not a path: glibc searches for it in PATH. */
	if (strchr(file, '/'))
		file = route_for_kernel(buffer, AT_FDCWD, file, WALK_FOLLOW);
	return SIGBUS_INHERITED(REAL(execvpe)(file, argv, envp));
}

SHIM_EXPORT int execvp(const char *file, char *const argv[])
{
	return execvpe(file, argv, environ);
}

/*
 * Collects the arguments of execl() or a relative in an array, and calls `exec` with it. If
 * `has_environment` is set, the environment follows the NULL that ends the arguments.
 */
static int exec_list(__typeof__(execve) *exec, const char *file, const char *first, va_list args,
		     bool has_environment)
{
	size_t count = 1; /* for the NULL */
	va_list counting;
	char **argv, **envp;

	va_copy(counting, args);
	for (const char *arg = first; arg; arg = va_arg(counting, const char *))
		count++;
	va_end(counting);

	argv = alloca(count * sizeof(*argv));
	argv[0] = (char *)first;
	for (size_t i = 1; i < count; i++)
		argv[i] = va_arg(args, char *);
	envp = has_environment ? va_arg(args, char **) : environ;
	return exec(file, argv, envp);
}

#define EXEC_LIST(name, exec, has_environment)                                                     \
	SHIM_EXPORT int name(const char *file, const char *first, ...)                             \
	{                                                                                          \
		va_list args;                                                                      \
		int rc;                                                                            \
                                                                                                   \
		va_start(args, first);                                                             \
		rc = exec_list(exec, file, first, args, has_environment);                          \
		va_end(args);                                                                      \
		return rc;                                                                         \
	}

EXEC_LIST(execl, execve, false)
EXEC_LIST(execle, execve, true)
EXEC_LIST(execlp, execvpe, false)

/* system() and popen() start the shell by an internal call of glibc's, which no wrapper sees. */

SHIM_EXPORT int system(const char *command)
{
	inherit_by_program(NULL, NULL);
	return SIGBUS_INHERITED(REAL(system)(command));
}

SHIM_EXPORT FILE *popen(const char *command, const char *mode)
{
	inherit_by_program(NULL, NULL);
	return SIGBUS_INHERITED(REAL(popen)(command, mode));
}

SHIM_EXPORT int pclose(FILE *stream)
{
	fd_cache_note_closing(stream->_fileno);
	return REAL(pclose)(stream);
}
