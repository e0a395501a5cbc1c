/*
 * Checks what a job would meet. It starts a shell with the shim preloaded, has that shell test a
 * path, and reads the shim's debug log. The result of the test would not be enough: a dataset that
 * is in place exists whether the shim serves it or not.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/read/index_query.h"
#include "tools/doctor/doctor.h"
#include "tools/job/launch.h"
#include "tools/options/variables.h"
#include "tools/util/split.h"
#include "tools/util/text.h"

#define SHELL "/bin/sh"
/* The index has its directories in no particular order, so its first names are a fair sample. */
#define SAMPLED_NAMES_MAX 1000000
#define ACCESS_CLASSES_MAX 64

/* A shim that is given this cache must complain of it, which proves that the shim has loaded. */
#define NO_CACHE "/dev/null"

/* These are parts of the shim's log lines. */
#define LOG_NO_CACHE "cannot read the cache '" NO_CACHE "'"
#define LOG_SERVED "': served as '"
#define LOG_START "larder: "
#define LOG_BAD_VARIABLE "ignoring "

struct probe {
	const char *shim;
	const struct cs_cache *cache; /* NULL stands for NO_CACHE */
	const char *test;	      /* an operator of test(1), such as "-d" */
	const char *path;
};

/* The classes of access that have been tried, each as a hash from access_class_of(). */
struct access_classes {
	uint64_t hashes[ACCESS_CLASSES_MAX];
	unsigned count;
};

static int exec_probe(const void *arg)
{
	const struct probe *probe = arg;
	/* The job's other preloaded libraries stay, since they may be what is in the way. */
	const char *preload = launch_preload_with(probe->shim);
	char drives[sizeof(probe->cache->drives)] = NO_CACHE;

	if (probe->cache)
		cs_cache_format(drives, probe->cache);
	setenv("LD_PRELOAD", preload ? preload : probe->shim, 1);
	setenv("LARDER_CACHE", drives, 1);
	setenv("LARDER_LOG", "debug", 1);
	unsetenv("LARDER_LOG_FILE");
	unsetenv(VARIABLE_DISABLE);
	execl(SHELL, "sh", "-c", "test \"$0\" \"$1\"", probe->test, probe->path, NULL);
	perror("cannot run " SHELL);
	return EXIT_FAILURE;
}

/* Returns 0 if the probe's test was true, and otherwise as doctor_try() does. */
static int run_probe(const struct probe *probe, char output[DOCTOR_TEXT_MAX])
{
	return doctor_try(exec_probe, probe, DOCTOR_TRY_SECONDS, output);
}

/* This runs as a trial, so its output is either the shim's path or the reason why there is none. */
static int print_installed_shim(const void *unused)
{
	char shim[PATH_MAX];

	(void)unused;
	if (!launch_find_shim(shim))
		return EXIT_FAILURE;
	if (write(STDOUT_FILENO, shim, strlen(shim)) < 0)
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

static bool find_preloaded_shim(char shim[PATH_MAX])
{
	struct split libraries = { .rest = getenv("LD_PRELOAD"), .separators = PRELOAD_SEPARATORS };

	if (!libraries.rest)
		return false;
	while (split_next(&libraries)) {
		snprintf(shim, PATH_MAX, "%.*s", (int)libraries.length, libraries.item);
		if (strcmp(basename(shim), SHIM_NAME) == 0)
			return true;
	}
	return false;
}

static bool is_shim_disabled(void)
{
	const char *value = text_getenv(VARIABLE_DISABLE);

	if (!value)
		return false;
	return strcmp(value, "1") == 0 || strcasecmp(value, "yes") == 0 ||
	       strcasecmp(value, "true") == 0 || strcasecmp(value, "on") == 0;
}

static char *cut_at_first_line(char *text)
{
	*strchrnul(text, '\n') = '\0';
	return text;
}

static bool check_shim_loads(struct doctor *doctor, const char *shim)
{
	const struct probe probe = { .shim = shim, .test = "-d", .path = "/" };
	const char *remedy, *cause = "is that a static program?";
	char output[DOCTOR_TEXT_MAX];

	run_probe(&probe, output);
	if (strstr(output, LOG_NO_CACHE))
		return true;

	if (strstr(output, "GLIBC_"))
		remedy = "use the shim from 'make dist', which loads on glibc 2.17 and later";
	else
		remedy =
			"set LD_PRELOAD as 'larder env' prints it, to a path that exists where the job runs";
	if (*output)
		cause = cut_at_first_line(output);
	doctor_say(doctor, VERDICT_FAIL, remedy, "'%s' does not load into " SHELL ": %s", shim,
		   cause);
	return false;
}

/* Checks that a shim which can load will in fact be active in a job. */
static void check_shim_is_active(struct doctor *doctor, const char *shim, bool is_preloaded)
{
	/* The loader searches its own directories for a name that has no slash. */
	const bool is_relative = *shim != '/' && strchr(shim, '/');

	if (is_preloaded && is_relative)
		doctor_say(
			doctor, VERDICT_FAIL, "give its absolute path, as 'larder env' does",
			"LD_PRELOAD has '%s', which a process in another directory will not find",
			shim);
	else if (is_shim_disabled())
		doctor_say(doctor, VERDICT_FAIL, "unset LARDER_DISABLE",
			   "LARDER_DISABLE turns the shim off");
	else if (is_preloaded)
		doctor_ok(doctor, "'%s' is in LD_PRELOAD, and loads", shim);
	else
		doctor_say(doctor, VERDICT_WARN,
			   "start jobs with 'larder run --', or after: eval \"$(larder env)\"",
			   "'%s' loads, but is not in LD_PRELOAD here", shim);
}

static bool find_installed_shim(struct doctor *doctor, char shim[PATH_MAX])
{
	char output[DOCTOR_TEXT_MAX];

	if (doctor_try(print_installed_shim, NULL, DOCTOR_TRY_SECONDS, output) != EXIT_SUCCESS) {
		doctor_say(doctor, VERDICT_FAIL,
			   "keep bin/larder and lib/" SHIM_NAME
			   " in one tree, whose path has no space or colon",
			   "%s", output);
		return false;
	}
	snprintf(shim, PATH_MAX, "%.*s", PATH_MAX - 1, output);
	return true;
}

bool doctor_check_shim(struct doctor *doctor, char shim[PATH_MAX])
{
	const bool is_preloaded = find_preloaded_shim(shim);

	doctor->topic = "shim";
	if (!is_preloaded && !find_installed_shim(doctor, shim))
		return false;
	if (!check_shim_loads(doctor, shim))
		return false;
	check_shim_is_active(doctor, shim, is_preloaded);
	return true;
}

static bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

/*
 * Returns the first warning in the shim's log, which it cuts into lines. It skips debug lines,
 * which start with a process id in brackets, and warnings about variables, which have their own
 * check.
 */
static const char *find_warning(char *output)
{
	while (output) {
		const char *line = strsep(&output, "\n");

		if (starts_with(line, LOG_START))
			line += strlen(LOG_START);
		if (*line != '[' && !starts_with(line, LOG_BAD_VARIABLE))
			return line;
	}
	return "the shim did not treat it as part of a dataset";
}

/* Fails, and gives the shim's reason, if the log says that the shim cannot serve the path. */
static bool check_not_refused(struct doctor *doctor, const char *path, char *output)
{
	char *refusal = strstr(output, CS_NOT_SERVED);

	if (!refusal)
		return true;
	doctor_say(
		doctor, VERDICT_FAIL,
		"run 'larder fill' as this user and with these mounts, --exclude what is not data, or fill it at another prefix",
		"'%s' is not served: %s", path, cut_at_first_line(refusal + strlen(CS_NOT_SERVED)));
	return false;
}

static bool check_prefix(struct doctor *doctor, const struct probe *probe)
{
	char output[DOCTOR_TEXT_MAX];
	const int rc = run_probe(probe, output);

	if (!check_not_refused(doctor, probe->path, output))
		return false;
	if (rc == 0 && strstr(output, LOG_SERVED))
		return true;
	doctor_say(
		doctor, VERDICT_FAIL,
		"run 'larder verify --repair', and then 'larder fill' with that prefix; check that LD_PRELOAD has this Larder's shim",
		"'%s' is not served: %s", probe->path,
		rc == -ETIMEDOUT ? "a test of that path timed out" : find_warning(output));
	return false;
}

/* Checks the name at which the scan stands. `prefix` is the probe of its dataset's prefix. */
static bool check_name(struct doctor *doctor, const struct probe *prefix, struct cs_scan *scan)
{
	char relative[PATH_MAX], path[2 * PATH_MAX], output[DOCTOR_TEXT_MAX];
	const struct probe probe = {
		.shim = prefix->shim,
		.cache = prefix->cache,
		.test = "-r",
		.path = path,
	};

	if (cs_scan_path(scan, relative) != 0)
		return true;
	snprintf(path, sizeof(path), "%s/%s", prefix->path, relative);
	/* If the user may not read the name at the source either, the cache is not at fault. */
	if (run_probe(&probe, output) != 0)
		return true;
	return check_not_refused(doctor, path, output);
}

/* Names that agree in these attributes form a class: the shim serves either all of them or none. */
static uint64_t access_class_of(const struct cs_entry *entry)
{
	const bool is_empty = entry->size == 0;
	const uint32_t attributes[] = { entry->mode, entry->uid, entry->gid, entry->flags,
					is_empty };

	return cs_hash(attributes, sizeof(attributes), 0);
}

/* Returns false if the entry's class was there already. There must be space for one more. */
static bool add_access_class(struct access_classes *classes, const struct cs_entry *entry)
{
	const uint64_t hash = access_class_of(entry);

	for (unsigned i = 0; i < classes->count; i++) {
		if (classes->hashes[i] == hash)
			return false;
	}
	classes->hashes[classes->count++] = hash;
	return true;
}

/* Checks one name of each class of access. */
static bool check_names(struct doctor *doctor, const struct probe *prefix,
			const struct cs_index *index)
{
	struct access_classes classes = { 0 };
	unsigned sampled = 0;
	struct cs_scan scan;

	for (int rc = cs_scan_all(&scan, index); rc > 0; rc = cs_scan_next(&scan)) {
		if (sampled == SAMPLED_NAMES_MAX || classes.count == ACCESS_CLASSES_MAX)
			break;
		sampled++;
		if (S_ISLNK(scan.entry.mode) || (scan.entry.flags & CS_ENTRY_REFUSED))
			continue;
		if (!add_access_class(&classes, &scan.entry))
			continue;
		if (!check_name(doctor, prefix, &scan))
			return false;
	}
	return true;
}

void doctor_check_serving(struct doctor *doctor, const char *shim, const struct cs_dataset *dataset,
			  const struct cs_index *index)
{
	const struct probe prefix = {
		.shim = shim,
		.cache = dataset->cache,
		.test = "-d",
		.path = cs_definition_get(&dataset->definition, CS_KEY_PREFIX, NULL),
	};

	doctor->topic = "serving";
	if (check_prefix(doctor, &prefix) && check_names(doctor, &prefix, index))
		doctor_ok(doctor, "'%s' is served", prefix.path);
}
