/*
 * without_uring setup|enter COMMAND...
 *
 * Runs a command under a seccomp filter that refuses one io_uring call, as containers do.
 */
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static void refuse(unsigned call)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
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
		errx(125, "usage: without_uring setup|enter COMMAND...");
	refuse(strcmp(argv[1], "enter") == 0 ? SYS_io_uring_enter : SYS_io_uring_setup);
	execvp(argv[2], argv + 2);
	err(127, "cannot run '%s'", argv[2]);
}
