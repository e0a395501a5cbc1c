/*
 * Makes random calls on a tree of files: first on a real one, as the oracle, and then through the
 * shim, which must give the same answers. tests/system/shim/test_differential.py runs it.
 *
 *   differential [--mapped|--immutable] [--writes] [--expect TRACE] SEED CALLS WORLD SINK
 *                [INODE]...
 *
 * The inode numbers are those of the tree's files, in the same order for both runs.
 */
#include <err.h>
#include <getopt.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "tests/differential/steps.h"

#define STEPS_PER_FORK 250
#define STEPS_PER_CHILD 12

struct setup setup;

static void take_step(void)
{
	trace("%s", "");
	if (setup.writes && one_in(7))
		step_take(write_steps);
	else if (one_in(6))
		step_take(PICK_AS(const void *, directory_steps, stream_steps, walk_steps));
	else
		step_take(PICK_AS(const void *, path_steps, stat_steps, read_steps,
				  descriptor_steps));
}

static bool has_been_changed(int fd)
{
	struct stat st;

	return tree_changes() && (fd == 0 || fd > STDERR_FILENO) && fstat(fd, &st) == 0 &&
	       S_ISREG(st.st_mode) &&
	       (st.st_ctim.tv_sec > setup.start.tv_sec ||
		(st.st_ctim.tv_sec == setup.start.tv_sec &&
		 st.st_ctim.tv_nsec >= setup.start.tv_nsec));
}

/*
 * A forked child shares offsets and flags, but has its own for directories, and for files that have
 * been changed in place.
 */
static void reset_unshared(void)
{
	for (int fd = 0; fd < FD_LIMIT; fd++) {
		if (!step_is_directory(fd) && !has_been_changed(fd))
			continue;
		lseek(fd, 0, SEEK_SET);
		fcntl(fd, F_SETFL, 0);
	}
}

static void take_steps_in_child(void)
{
	int status;

	trace_call("fork()");

	pid_t child = fork();

	if (child == 0) {
		setup.in_child = true;
		for (int i = 0; i < STEPS_PER_CHILD; i++)
			take_step();
		_exit(EXIT_SUCCESS);
	}
	if (child < 0 || waitpid(child, &status, 0) != child)
		err(2, "cannot run a child");
	if (status != 0)
		exit(WIFEXITED(status) ? WEXITSTATUS(status) : 2);
	trace("the child exits");
	reset_unshared();
	random_seed(~random_next());
}

/* Returns the trace to follow, if any. */
static const char *parse_options(int argc, char **argv)
{
	static const struct option options[] = {
		{ "mapped", no_argument, NULL, 'm' },
		{ "immutable", no_argument, NULL, 'i' },
		{ "writes", no_argument, NULL, 'w' },
		{ "expect", required_argument, NULL, 'e' },
		{ 0 },
	};
	const char *expected = NULL;
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		if (option == 'm')
			setup.mapped = true;
		else if (option == 'i')
			setup.immutable = true;
		else if (option == 'w')
			setup.writes = true;
		else if (option == 'e')
			expected = optarg;
		else
			exit(2);
	}
	if (argc - optind < 4)
		errx(2, "expected SEED CALLS WORLD SINK [INODE]...");
	return expected;
}

static void learn_world(char **args)
{
	struct stat sink;

	setup.world = *args++;
	setup.sink = *args++;
	if (stat(setup.sink, &sink) != 0 || chdir(setup.world) != 0)
		err(2, "cannot use '%s' and '%s'", setup.world, setup.sink);
	setup.start = sink.st_ctim;
	setup.emulated = getenv("DIFFERENTIAL_EMULATED");
	while (*args)
		describe_expect(sink.st_dev, strtoull(*args++, NULL, 10));
}

int main(int argc, char **argv)
{
	const char *expected = parse_options(argc, argv);
	uint64_t seed = strtoull(argv[optind], NULL, 10);
	long calls = strtol(argv[optind + 1], NULL, 10);

	random_seed(seed);
	trace_start(expected, seed);
	learn_world(argv + optind + 2);

	/* From here on, the working directory and every descriptor are below the world. */
	close(STDIN_FILENO);
	if (CALL(chdir(PICK_TEXT("data", "data2"))) != 0)
		errx(2, "'%s' lacks 'data' or 'data2'", setup.world);

	while (trace_calls() < calls) {
		if (one_in(STEPS_PER_FORK))
			take_steps_in_child();
		else
			take_step();
	}
	trace("the end");
	return EXIT_SUCCESS;
}
