/*
 * sigbus SCENARIO FILE VICTIM
 *
 * Uses SIGBUS in one of many ways, and prints all that it sees. Midway it cuts VICTIM short, and
 * reads FILE. Under the shim VICTIM is the index, and the output must be what it is without.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static char *program, *file, *victim;
static volatile char *hole;
static sigjmp_buf recovery;
static char other_stack[1 << 18];

static void read_file(void)
{
	char text[64] = "";
	const int fd = open(file, O_RDONLY);

	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		err(1, "%s", file);
	close(fd);
	printf("read '%s'\n", text);
}

static void outlive_the_cache(void)
{
	read_file();
	if (truncate(victim, 0) != 0)
		err(1, "%s", victim);
	read_file();
}

static void show_mask(void)
{
	sigset_t mask, pending;

	pthread_sigmask(SIG_BLOCK, NULL, &mask);
	sigpending(&pending);
	printf("blocked: BUS %d, USR1 %d, USR2 %d; pending %d\n", sigismember(&mask, SIGBUS),
	       sigismember(&mask, SIGUSR1), sigismember(&mask, SIGUSR2),
	       sigismember(&pending, SIGBUS));
}

/* The program is never inside stdio when a signal comes. NOLINTBEGIN(bugprone-signal-handler) */
static void on_signal(int number)
{
	const uintptr_t frame = (uintptr_t)__builtin_frame_address(0);

	printf("signal %d, on the other stack %d\n", number,
	       frame - (uintptr_t)other_stack < sizeof(other_stack));
	show_mask();
	siglongjmp(recovery, 1);
}
/* NOLINTEND(bugprone-signal-handler) */

static void on_signal_with_info(int number, siginfo_t *info, void *context)
{
	printf("code %d, context %d\n", info->si_code, context != NULL);
	printf("from us %d\n",
	       info->si_code > 0 ? info->si_addr == hole : info->si_pid == getpid());
	on_signal(number);
}

static void show_action(void)
{
	const unsigned shown = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND | SA_NODEFER | SA_RESTART;
	struct sigaction action;

	sigaction(SIGBUS, NULL, &action);
	printf("default %d, ignored %d, ours %d, flags %x, masks USR1 %d\n",
	       action.sa_handler == SIG_DFL, action.sa_handler == SIG_IGN,
	       action.sa_handler == on_signal || action.sa_sigaction == on_signal_with_info,
	       action.sa_flags & shown, sigismember(&action.sa_mask, SIGUSR1));
}

static void fault(void)
{
	if (sigsetjmp(recovery, true) == 0)
		printf("no fault: %d\n", *hole);
}

static void be_sent(void)
{
	if (sigsetjmp(recovery, true) == 0)
		printf("sent: %d\n", kill(getpid(), SIGBUS));
}

static void go_through_it_all(void)
{
	outlive_the_cache();
	show_action();
	be_sent();
	show_action();
	fault();
	show_mask();
}

static void handle_with(unsigned flags)
{
	struct sigaction action = { .sa_sigaction = on_signal_with_info,
				    .sa_flags = (int)(SA_SIGINFO | flags) };

	sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) }, NULL);
	sigaddset(&action.sa_mask, SIGUSR1);
	sigaction(SIGBUS, &action, NULL);
}

/* The restorer is libc's, so the action is a copy of another signal's. */
static void handle_by_system_call(void)
{
	uint64_t action[4], old[4] = { 1 };

	signal(SIGUSR2, on_signal);
	syscall(SYS_rt_sigaction, SIGUSR2, NULL, action, sizeof(uint64_t));
	syscall(SYS_rt_sigaction, SIGBUS, action, old, sizeof(uint64_t));
	printf("was default %d\n", old[0] == (uintptr_t)SIG_DFL);
}

static void change_all(int how)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(how, &all, NULL);
}

static void *work(void *unused)
{
	outlive_the_cache();
	show_mask();
	return unused;
}

static void work_in_blocked_thread(void)
{
	pthread_t thread;

	change_all(SIG_BLOCK);
	pthread_create(&thread, NULL, work, NULL);
	change_all(SIG_UNBLOCK);
	pthread_join(thread, NULL);
}

static void receive_late(void)
{
	handle_with(0);
	change_all(SIG_BLOCK);
	outlive_the_cache();
	be_sent();
	read_file();
	show_mask();
	if (sigsetjmp(recovery, true) == 0)
		change_all(SIG_UNBLOCK);
}

/* As Python's subprocess does. */
static void reset_in_vfork_child(void)
{
	pid_t child;

	handle_with(0);
	change_all(SIG_BLOCK);
	child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
	if (child == 0) {
		signal(SIGBUS, SIG_DFL); /* NOLINT(clang-analyzer-unix.Vfork) */
		change_all(SIG_UNBLOCK);
		_exit(0);
	}
	waitpid(child, NULL, 0);
	show_mask();
	change_all(SIG_UNBLOCK);
}

static void show_to_new_programs(void)
{
	char *arguments[] = { program, "show", file, victim, NULL };
	pid_t child;

	signal(SIGBUS, SIG_IGN);
	change_all(SIG_BLOCK);
	read_file();
	posix_spawn(&child, program, NULL, NULL, arguments, environ);
	waitpid(child, NULL, 0);
	execv("/nowhere", arguments);
	outlive_the_cache();
	execv(program, arguments);
}

static bool is(const char *scenario, const char *name)
{
	return strcmp(scenario, name) == 0;
}

/* False if the scenario is more than a way to set the action. */
static bool set_action(const char *scenario)
{
	if (is(scenario, "sigaction"))
		handle_with(0);
	else if (is(scenario, "onstack"))
		handle_with(SA_ONSTACK | SA_RESTART);
	else if (is(scenario, "resethand"))
		handle_with(SA_RESETHAND);
	else if (is(scenario, "nodefer"))
		handle_with(SA_NODEFER);
	else if (is(scenario, "signal"))
		signal(SIGBUS, on_signal);
	else if (is(scenario, "sysv_signal"))
		sysv_signal(SIGBUS, on_signal);
	else if (is(scenario, "sigset"))
		sigset(SIGBUS, on_signal);
	else if (is(scenario, "sigignore"))
		sigignore(SIGBUS);
	else if (is(scenario, "syscall"))
		handle_by_system_call();
	else if (is(scenario, "vfork"))
		reset_in_vfork_child();
	else
		return is(scenario, "default") || is(scenario, "early");
	return true;
}

static void play(const char *scenario)
{
	if (set_action(scenario)) {
		go_through_it_all();
	} else if (is(scenario, "default_fault")) {
		outlive_the_cache();
		fault();
	} else if (is(scenario, "blocked_by_syscall")) {
		syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(uint64_t){ -1 }, NULL, sizeof(uint64_t));
		work(NULL);
	} else if (is(scenario, "blocked_thread")) {
		work_in_blocked_thread();
	} else if (is(scenario, "pending")) {
		receive_late();
	} else if (is(scenario, "exec")) {
		show_to_new_programs();
	} else if (is(scenario, "show")) {
		show_action();
		show_mask();
	} else {
		errx(2, "no such scenario");
	}
}

/* This runs before the constructor of any library. */
static void start_early(int count, char **arguments)
{
	if (count > 1 && is(arguments[1], "early"))
		handle_with(SA_ONSTACK);
}
__attribute__((section(".preinit_array"), used)) static void (*early)(int, char **) = start_early;

int main(int count, char **arguments)
{
	if (count != 4)
		errx(2, "usage: sigbus SCENARIO FILE VICTIM");
	program = arguments[0];
	file = arguments[2];
	victim = arguments[3];
	setbuf(stdout, NULL);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	hole = mmap(NULL, 1, PROT_READ, MAP_SHARED, fileno(tmpfile()), 0);
	play(arguments[1]);
	return 0;
}
