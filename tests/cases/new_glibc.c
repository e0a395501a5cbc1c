/* The functions that glibc gained from 2.39 to 2.43. Only a build against that has these cases. */
#include "tests/cases/cases.h"

#if __GLIBC_PREREQ(2, 43)
#include <spawn.h>
#include <sys/wait.h>

enum {
	HANDED = 7
};

SIZED_CASE(the_function_openat2_gives_the_file_by_its_rules)
{
	const struct open_how how = { .flags = O_RDONLY, .resolve = RESOLVE_BENEATH };
	int sizes = open_directory("sizes");

	CHECK(reads_whole(openat2(sizes, text("%ld", size), &how, sizeof(how)), size));
	CHECK_FAILS(openat2(sizes, "../lines", &how, sizeof(how)), EXDEV);
}

/* `whole_reader` is a role in processes.c, which reads the file at that number. */
SIZED_CASE(a_child_of_pidfd_spawn_gets_an_inherited_file_and_one_that_an_action_opens)
{
	char *argv[] = { "cases", (char *)root, "whole_reader", text("%ld", size), NULL };

	for (int way = 0; way < 4; way++) {
		posix_spawn_file_actions_t actions;
		siginfo_t ended;
		int child;

		posix_spawn_file_actions_init(&actions);
		if (way & 1)
			posix_spawn_file_actions_adddup2(&actions, open_sample(size), HANDED);
		else
			posix_spawn_file_actions_addopen(&actions, HANDED, sample(size), O_RDONLY,
							 0);
		CHECK_EQ((way & 2 ? pidfd_spawnp : pidfd_spawn)(&child, "/proc/self/exe", &actions,
								NULL, argv, environ),
			 0);
		MUST(waitid(P_PIDFD, child, &ended, WEXITED));
		CHECK(ended.si_code == CLD_EXITED && ended.si_status == 0);
		MUST(close(child));
	}
}
#endif
