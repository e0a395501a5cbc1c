/*
 * any_glibc WAY FILE: copies a small file to stdout, in a way that an old glibc makes hard for the
 * shim. Like Rust's library, it asks for newer functions by name, and so gets the shim's.
 */
#include <aio.h>
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define FIND(library, name) ((__typeof__(&(name)))find(library, #name))

static char buffer[4096];

static void *find(void *library, const char *name)
{
	void *function = dlsym(library, name);

	if (!function)
		errx(1, "there is no %s", name);
	return function;
}

static int show(ssize_t length)
{
	return length < 0 || write(STDOUT_FILENO, buffer, length) != length;
}

static int wait_for(pid_t child)
{
	int status;

	return child < 0 || waitpid(child, &status, 0) != child || status != 0;
}

static int by_preadv2(int fd)
{
	const struct iovec part = { buffer, sizeof(buffer) };

	return show(FIND(RTLD_DEFAULT, preadv2)(fd, &part, 1, 0, 0));
}

static int by_fork(int fd)
{
	const pid_t child = FIND(RTLD_DEFAULT, _Fork)();

	if (child == 0)
		_exit(show(read(fd, buffer, sizeof(buffer))));
	return wait_for(child);
}

/* As a plug-in would, whose libraries are not global. */
static int by_aio(int fd)
{
	struct aiocb request = { .aio_fildes = fd,
				 .aio_buf = buffer,
				 .aio_nbytes = sizeof(buffer) };
	void *librt = dlopen("librt.so.1", RTLD_NOW | RTLD_LOCAL);

	request.aio_sigevent.sigev_notify = SIGEV_NONE;
	if (FIND(RTLD_DEFAULT, aio_read)(&request) != 0)
		return 1;
	while (FIND(librt, aio_error)(&request) == EINPROGRESS)
		usleep(1000);
	return show(FIND(librt, aio_return)(&request));
}

/* The child has much to do before it opens the file, so that its parent gets ahead if it may. */
static int by_spawn(char *self, const char *path)
{
	char *arguments[] = { self, "stdin", "/dev/null", NULL };
	posix_spawn_file_actions_t actions;
	pid_t child;

	posix_spawn_file_actions_init(&actions);
	for (int i = 0; i < 2000; i++)
		posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, path, O_RDONLY, 0);
	return posix_spawn(&child, self, &actions, NULL, arguments, environ) || wait_for(child);
}

int main(int argc, char **argv)
{
	const int fd = argc == 3 ? open(argv[2], O_RDONLY) : -1;

	if (fd < 0)
		errx(2, "expected WAY and a readable FILE");
	if (strcmp(argv[1], "preadv2") == 0)
		return by_preadv2(fd);
	if (strcmp(argv[1], "_Fork") == 0)
		return by_fork(fd);
	if (strcmp(argv[1], "aio_read") == 0)
		return by_aio(fd);
	if (strcmp(argv[1], "posix_spawn") == 0)
		return by_spawn(argv[0], argv[2]);
	if (strcmp(argv[1], "stdin") == 0)
		return show(read(STDIN_FILENO, buffer, sizeof(buffer)));
	errx(2, "unknown way '%s'", argv[1]);
}
