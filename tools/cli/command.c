#include "tools/cli/command.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tools/util/report.h"

/* With stderr closed, a pack could take its number, and then our messages. */
static void occupy_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/", O_PATH);
}

void command_prepare_process(void)
{
	struct rlimit files;

	occupy_standard_descriptors();
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	/* A limit on file size is then an error like a full disk. */
	signal(SIGXFSZ, SIG_IGN);
	/* And a connection that the server has closed is an error of its request. */
	signal(SIGPIPE, SIG_IGN);
	/* Buffers are reused rather than faulted in afresh for each file. */
	mallopt(M_MMAP_THRESHOLD, 16 << 20);
	mallopt(M_TRIM_THRESHOLD, 256 << 20);
}

bool command_print_json(json_t *value)
{
	if (!value) {
		report("out of memory");
		return false;
	}
	/* A failed write shows when stdout is flushed. */
	json_dumpf(value, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
	putchar('\n');
	json_decref(value);
	return true;
}
