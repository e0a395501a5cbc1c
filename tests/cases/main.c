/* Runs the case that is named, and reports a failed check. */
#include <stdarg.h>

#include "tests/cases/cases.h"

const char *root;
static struct named_case *cases;

void case_register(struct named_case *named)
{
	named->next = cases;
	cases = named;
}

void case_fail(const char *file, int line, const char *format, ...)
{
	char message[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	dprintf(STDERR_FILENO, "%s:%d: %s\n", file, line, message);
	_exit(EXIT_FAILURE);
}

void case_equal(const char *file, int line, const char *code, long got, long wanted)
{
	if (got != wanted)
		case_fail(file, line, "%s is %ld, not %ld (errno: %m)", code, got, wanted);
}

void case_same_text(const char *file, int line, const char *got, const char *wanted)
{
	if (!got)
		case_fail(file, line, "got NULL, not '%s' (errno: %m)", wanted);
	if (strcmp(got, wanted) != 0)
		case_fail(file, line, "got '%s', not '%s'", got, wanted);
}

void case_error(const char *file, int line, const char *code, bool failed, int wanted)
{
	if (!failed)
		case_fail(file, line, "%s succeeded; wanted '%s'", code, strerror(wanted));
	if (errno != wanted)
		case_fail(file, line, "%s: %m; wanted '%s'", code, strerror(wanted));
}

int main(int argc, char **argv)
{
	if (argc < 3) {
		fputs("Usage: cases ROOT NAME [SIZE]\n", stderr);
		return 2;
	}
	root = argv[1];
	for (const struct named_case *named = cases; named; named = named->next) {
		if (strcmp(named->name, argv[2]) == 0) {
			named->run(argc > 3 ? strtol(argv[3], NULL, 10) : SMALL);
			return EXIT_SUCCESS;
		}
	}
	fprintf(stderr, "cases: there is no case '%s'\n", argv[2]);
	return 2;
}
