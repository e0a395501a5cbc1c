/*
 * Named cases: small programs that say what libc and the kernel do with a tree of files.
 *
 *	cases ROOT NAME [SIZE]
 *
 * A case knows nothing of Larder. It must pass on a real tree, which proves the case, and then
 * through the shim, which proves the shim. It runs in a process of its own, in an empty directory
 * outside the tree, so it need not clean up. It fails by printing a line and exiting with 1.
 *
 * tree.c makes the tree and describes it. runner.py finds the cases by reading these sources.
 */
#ifndef TESTS_CASES_CASES_H
#define TESTS_CASES_CASES_H

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* System calls that the headers may be too old for. Each processor has the same numbers. */
enum {
	NR_OPEN_TREE = 428,
	NR_CLONE3 = 435,
	NR_LANDLOCK_CREATE_RULESET = 444,
	NR_LANDLOCK_ADD_RULE = 445,
	NR_CACHESTAT = 451,
	NR_FCHMODAT2 = 452,
	NR_SETXATTRAT = 463,
	NR_GETXATTRAT = 464,
	NR_LISTXATTRAT = 465,
	NR_REMOVEXATTRAT = 466,
	NR_FILE_GETATTR = 468,
	NR_FILE_SETATTR = 469,
};

/* As the kernel's struct xattr_args. */
struct attribute_value {
	const void *data;
	unsigned size, flags;
};

/* Defining cases */

struct named_case {
	const char *name;
	void (*run)(long size);
	struct named_case *next;
};

void case_register(struct named_case *named);

#define CASE(name)                                                                                 \
	static void name(long size);                                                               \
	__attribute__((constructor)) static void register_##name(void)                             \
	{                                                                                          \
		static struct named_case named = { #name, name };                                  \
		case_register(&named);                                                             \
	}                                                                                          \
	static void name(__attribute__((unused)) long size)

/* Is run three times, with `size` as SMALL, ALIGNED and LARGE. */
#define SIZED_CASE(name) CASE(name)
/* Is no test by itself: a case or a test starts it by name. */
#define ROLE(name) CASE(name)

/* Checks */

_Noreturn void case_fail(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void case_equal(const char *file, int line, const char *code, long got, long wanted);
void case_same_text(const char *file, int line, const char *got, const char *wanted);
void case_error(const char *file, int line, const char *code, bool failed, int wanted);

#define HERE __FILE__, __LINE__
#define CHECK(condition) ((condition) ? (void)0 : case_fail(HERE, "%s (errno: %m)", #condition))
#define CHECK_EQ(got, wanted) case_equal(HERE, #got, (long)(got), (long)(wanted))
#define CHECK_TEXT(got, wanted) case_same_text(HERE, got, wanted)
/* For calls that fail with -1, and with NULL. */
#define CHECK_FAILS(call, error) case_error(HERE, #call, (long)(call) == -1, error)
#define CHECK_NULL(call, error) case_error(HERE, #call, (call) == NULL, error)
/* Ends the case with status 77, as one whose call the kernel lacks or keeps from this user. */
#define NEEDS(condition) ((condition) ? (void)0 : _exit(77))
#define NEEDS_CALL(number) NEEDS(syscall(number, -1L, 0L, 0L, 0L, 0L, 0L) >= 0 || errno != ENOSYS)
/* The result of a call that must return neither -1 nor, if it is a pointer, NULL. */
#define MUST(call)                                                                                 \
	({                                                                                         \
		__auto_type result_ = (call);                                                      \
		if ((long)result_ == -1 || _Generic(result_, int : 0, long : 0, default            \
						    : !result_))                                   \
			case_fail(HERE, "%s: %m", #call);                                          \
		result_;                                                                           \
	})

/* The tree */

/* A size for each way in which a file is stored. */
enum {
	SMALL = 3000,
	ALIGNED = 20000,
	ALIGNED_ANYWHERE = (20 << 16) + 123, /* even with pages of 64 KiB */
	LARGE = (4 << 20) + 123,
};

enum {
	PAGE = 4096,
	FILE_SIZE = 100, /* of dir/file */
	DEEP_SIZE = 200, /* of dir/sub/deep */
	MANY = 600,	 /* names in many/ */
	LONG_NAMES = 40, /* names in long/ */
};

/* What mappings come in. PAGE is the least that it can be. */
#define MEMORY_PAGE ((long)getpagesize())

#define NOT_UTF8 "odd/\xff\xfe \n*\\"
#define LINES "first line\n42 caf\xc3\xa9\nlast"

extern const char *root;

/* A string from one of a few buffers that each thread uses in turn. */
char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The absolute path of a name in the tree, of one beside the tree, and of the file of a size. */
char *at(const char *name);
char *beside(const char *name);
char *sample(long size);
/* From the root to a file of FILE_SIZE, in nearly 4,000 bytes. */
const char *long_path(void);

/* A file's bytes follow from its size. None of them is zero. */
unsigned char byte_of(long size, long offset);

/* Helpers. Those that return bool are safe in a signal handler. */

int open_sample(long size);
int open_directory(const char *name);
struct stat stat_of(const char *path);
struct stat fstat_of(int fd);
long offset_of(int fd);
/* The target of a link, as from text(). */
char *target_of(const char *path);
/* Closes the stream. Returns its names as from text(), sorted, with a space between them. */
char *names_in(DIR *dir);
/* Waits for a child. A signal counts as 128 and its number. */
int exit_status(pid_t child);
/* The output of a command that must succeed, as from text(). */
char *output_of(const char *command);

/* As openat2, which may ask to be tried again if any process renames anything meanwhile. */
int open_with_rules(int dir, const char *path, unsigned long flags, unsigned long rules);

/* Whether `data` is that range of the file of that size. */
bool holds(const void *data, long size, long offset, long length);
/* Whether read() gives that range next. */
bool reads(int fd, long size, long offset, long length);
/* Whether a new descriptor gives the whole file and then its end. Closes it. */
bool reads_whole(int fd, long size);
/* Whether two results agree on identity, type, permissions, size and time. */
bool same_file(struct stat a, struct stat b);

#endif
