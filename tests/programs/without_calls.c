/*
 * without_calls NAME[,NAME]... COMMAND...
 *
 * Runs a command as on a system that lacks some ways to read: preadv2, cachestat, mincore,
 * O_DIRECT, MADV_POPULATE_WRITE, io_uring_setup or io_uring_enter.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CACHESTAT 451
#define POPULATE_WRITE 23

/* Makes a call fail, if its third argument has all the bits of `flags`. */
static void refuse(unsigned call, unsigned flags, unsigned error)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 4),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, flags),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, flags, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = { sizeof(steps) / sizeof(*steps), steps };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
		err(125, "cannot install the filter");
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(125, "usage: without_calls NAME[,NAME]... COMMAND...");
	if (strstr(argv[1], "preadv2"))
		refuse(SYS_preadv2, 0, ENOSYS);
	if (strstr(argv[1], "cachestat"))
		refuse(CACHESTAT, 0, ENOSYS);
	if (strstr(argv[1], "mincore"))
		refuse(SYS_mincore, 0, EPERM);
	if (strstr(argv[1], "MADV_POPULATE_WRITE"))
		refuse(SYS_madvise, POPULATE_WRITE, EINVAL);
	if (strstr(argv[1], "O_DIRECT"))
		refuse(SYS_openat, O_DIRECT, EINVAL);
	if (strstr(argv[1], "io_uring_setup"))
		refuse(SYS_io_uring_setup, 0, EPERM);
	if (strstr(argv[1], "io_uring_enter"))
		refuse(SYS_io_uring_enter, 0, EPERM);
	execvp(argv[2], argv + 2);
	err(127, "cannot run '%s'", argv[2]);
}
