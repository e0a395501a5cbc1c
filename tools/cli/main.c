#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/command.h"
#include "tools/cli/version.h"
#include "tools/options/option_help.h"
#include "tools/options/variables.h"
#include "tools/util/report.h"
#include "tools/util/suggest.h"

/* The shim stays out of a program that exports this, or a fill would list its own index. */
__attribute__((visibility("default"))) const char larder_is_this_program = 1;

static const struct command *const commands[] = {
	&command_fill,	 &command_run,	 &command_env,
	&command_status, &command_ls,	 &command_verify,
	&command_doctor, &command_evict, &command_rm,
	&command_gc,	 &command_serve, &command_plan,
	&command_agent,	 NULL,
};

static void print_overview(FILE *stream)
{
	fputs("Usage: larder COMMAND [OPTION]...\n\n"
	      "Larder speeds up training jobs that read many small files from remote storage,\n"
	      "such as NFS or S3. It copies a dataset from that storage, which is called its\n"
	      "source, into a cache on a local disk. Your program needs no changes: it opens\n"
	      "files as usual, and a library in LD_PRELOAD serves them from the cache.\n\n"
	      "Commands:\n",
	      stream);
	for (const struct command *const *command = commands; *command; command++)
		if ((*command)->summary)
			fprintf(stream, "  %-8s%s\n", (*command)->name, (*command)->summary);
	fputs("\nExample:\n"
	      "  larder fill /mnt/nfs/imagenet\n"
	      "  larder run -- python train.py --data /mnt/nfs/imagenet\n\n"
	      "Run 'larder COMMAND --help' to learn about a command, and 'larder --version' to\n"
	      "see which version you have.\n",
	      stream);
}

static void print_usage(FILE *stream, const struct command *command)
{
	fprintf(stream, "Usage: larder %s [OPTION]...%s%s\n", command->name,
		*command->operands ? " " : "", command->operands);
}

static void print_help(const struct command *command)
{
	print_usage(stdout, command);
	printf("\n%s\n", command->details);
	option_help_print(command->scope);
}

static int dispatch(const struct command *command, int argc, char **argv)
{
	int status = command->usage_status;
	struct options options;

	if (!options_parse(&options, command->scope, argc, argv))
		goto out;
	if (option_is_on(&options, OPTION_HELP)) {
		print_help(command);
		status = EXIT_SUCCESS;
	} else if (options.operand_count < command->min_operands) {
		report("missing operand");
		print_usage(stderr, command);
	} else if (options.operand_count > command->max_operands) {
		report("extra operand '%s'", options.operands[command->max_operands]);
		print_usage(stderr, command);
	} else {
		if (command != &command_doctor)
			variables_warn_of_typos();
		status = command->run(&options);
	}
out:
	options_release(&options);
	return status;
}

/* Reports a word that is none. */
static const struct command *find_command(const char *word)
{
	struct suggestion suggestion = { word, strlen(word) };

	for (const struct command *const *command = commands; *command; command++) {
		if (strcmp(word, (*command)->name) == 0)
			return *command;
		if ((*command)->summary)
			suggestion_offer(&suggestion, (*command)->name);
	}
	suggestion_offer(&suggestion, "--help");
	suggestion_offer(&suggestion, "--version");
	if (*suggestion.best)
		report("unknown command '%s' (did you mean '%s'?)", word, suggestion.best);
	else if (*word == '-')
		report("unknown command '%s' (options come after the command; see 'larder --help')",
		       word);
	else
		report("unknown command '%s' (see 'larder --help')", word);
	return NULL;
}

static int run(int argc, char **argv)
{
	const bool wants_help =
		argc > 1 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
			     strcmp(argv[1], "help") == 0);
	const struct command *command;

	if (argc < 2 + wants_help) {
		print_overview(wants_help ? stdout : stderr);
		return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
	}
	if (strcmp(argv[1], "--version") == 0) {
		puts("larder " LARDER_VERSION);
		return EXIT_SUCCESS;
	}
	command = find_command(argv[1 + wants_help]);
	if (!command)
		return EXIT_USAGE;
	if (!wants_help)
		return dispatch(command, argc - 1, argv + 1);
	print_help(command);
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	static char stderr_buffer[BUFSIZ];
	int status;

	/* One write for each message, so that the lines of many ranks do not mix in a log. */
	setvbuf(stderr, stderr_buffer, _IOLBF, sizeof(stderr_buffer));
	status = run(argc, argv);
	if (fflush(stdout) != 0 || ferror(stdout)) {
		report("cannot write to standard output: %s", cs_strerror(errno ? -errno : -EIO));
		status = EXIT_FAILURE;
	}
	return status;
}
