/* Making processes and running programs. fork() itself is caught by pthread_atfork(). */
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

	/* Before glibc 2.34, no other way leaves libc fit for use in the child. */
	if (!REAL(_Fork))
		return fork();
	process_before_fork();
	child = REAL(_Fork)();
	process_after_fork();
	return child;
}

#ifdef SHIM_X86_64
__attribute__((used)) static long vfork_returned(long rc)
{
	critical_vfork_end();
	return shim_return(rc);
}

/*
 * The child returns first and goes on to overwrite the stack, so the return address waits in a
 * register, and both processes put it back.
 */
__asm__(".pushsection .text\n"
	".globl vfork\n"
	".type vfork, @function\n"
	"vfork:\n"
	"	endbr64\n"
	"	sub $8, %rsp\n"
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
/* As right, but slow in a large process. */
SHIM_EXPORT pid_t vfork(void)
{
	return fork();
}
#endif
SHIM_ALIAS(__vfork, vfork);

struct clone_start {
	int (*function)(void *);
	void *arg;
};

static int start_forked(void *arg)
{
	const struct clone_start *start = arg;

	process_after_fork();
	return start->function(start->arg);
}

SHIM_EXPORT int clone(int (*function)(void *), void *stack, int flags, void *arg, ...)
{
	const bool forks = function && !(flags & (CLONE_VM | CLONE_SETTLS));
	const bool vforks =
		(flags & (CLONE_VM | CLONE_VFORK | CLONE_FILES)) == (CLONE_VM | CLONE_VFORK);
	struct clone_start start = { function, arg };
	void *more[3];
	va_list args;
	int child;

	va_start(args, arg);
	for (int i = 0; i < 3; i++)
		more[i] = va_arg(args, void *);
	va_end(args);

	if (forks)
		process_before_fork();
	else if (vforks)
		process_before_vfork();
	child = REAL(clone)(forks ? start_forked : function, stack, flags, forks ? &start : arg,
			    more[0], more[1], more[2]);
	if (forks)
		process_after_fork();
	else if (vforks)
		critical_vfork_end();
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
	if (strchr(file, '/'))
		file = route_for_kernel(buffer, AT_FDCWD, file, WALK_FOLLOW);
	return SIGBUS_INHERITED(REAL(execvpe)(file, argv, envp));
}

SHIM_EXPORT int execvp(const char *file, char *const argv[])
{
	return execvpe(file, argv, environ);
}

/* The array is on the stack, since these may be called in a vfork child. */
static int exec_list(__typeof__(execve) *exec, const char *file, const char *first, va_list args,
		     bool has_environment)
{
	size_t count = 1;
	va_list counting;
	char **argv;

	va_copy(counting, args);
	for (const char *arg = first; arg; arg = va_arg(counting, const char *))
		count++;
	va_end(counting);
	argv = alloca(count * sizeof(*argv));
	argv[0] = (char *)first;
	for (size_t i = 1; i < count; i++)
		argv[i] = va_arg(args, char *);
	return exec(file, argv, has_environment ? va_arg(args, char **) : environ);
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
