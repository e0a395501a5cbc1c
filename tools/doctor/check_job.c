/* Checks what a job would meet, by starting a shell with the shim. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/read/index_query.h"
#include "tools/doctor/doctor.h"
#include "tools/job/launch.h"
#include "tools/util/text.h"

#define SHELL "/bin/sh"
#define PATIENCE_SECONDS 20
/* The index has directories in no order, so its first names are a fair sample. */
#define NAMES_MAX 1000000
#define KINDS_MAX 64

struct probe {
	const char *shim;
	const struct cs_cache *cache;
	const char *test; /* an operator of test(1) */
	const char *path;
};

/* The shim's log tells whether it answered, which in place the answer itself would not. */
static int look_at_path(const void *arg)
{
	const struct probe *probe = arg;
	char drives[sizeof(probe->cache->drives)];

	/* Other libraries in the job's list stay, since they may be what is in the way. */
	setenv("LD_PRELOAD", launch_preload_with(probe->shim) ?: probe->shim, 1);
	setenv("LARDER_CACHE", probe->cache ? cs_cache_format(drives, probe->cache) : "/dev/null",
	       1);
	setenv("LARDER_LOG", "debug", 1);
	unsetenv("LARDER_LOG_FILE");
	unsetenv("LARDER_DISABLE");
	execl(SHELL, "sh", "-c", "test \"$0\" \"$1\"", probe->test, probe->path, NULL);
	perror("cannot run " SHELL);
	return EXIT_FAILURE;
}

static int find_own_shim(const void *unused)
{
	char shim[PATH_MAX];

	(void)unused;
	return !launch_find_shim(shim) || write(STDOUT_FILENO, shim, strlen(shim)) < 0;
}

static bool find_preloaded(char shim[PATH_MAX])
{
	const char *list = getenv("LD_PRELOAD") ?: "";

	for (size_t length; *(list += strspn(list, PRELOAD_SEPARATORS)); list += length) {
		length = strcspn(list, PRELOAD_SEPARATORS);
		snprintf(shim, PATH_MAX, "%.*s", (int)length, list);
		if (strcmp(basename(shim), SHIM_NAME) == 0)
			return true;
	}
	return false;
}

static bool is_disabled(void)
{
	const char *value = text_getenv("LARDER_DISABLE") ?: "0";

	return strcmp(value, "1") == 0 || strcasecmp(value, "yes") == 0 ||
	       strcasecmp(value, "true") == 0 || strcasecmp(value, "on") == 0;
}

static char *first_line(char *text)
{
	*strchrnul(text, '\n') = '\0';
	return text;
}

static bool check_loading(struct doctor *doctor, const char *shim, bool preloaded)
{
	char output[DOCTOR_TEXT_MAX];

	doctor_try(look_at_path, &(struct probe){ shim, NULL, "-d", "/" }, PATIENCE_SECONDS,
		   output);
	if (!strstr(output, "cannot read the cache '/dev/null'")) {
		doctor_say(
			doctor, VERDICT_FAIL,
			strstr(output, "GLIBC_")
				? "use the shim from 'make dist', which loads on glibc 2.17 and later"
				: "set LD_PRELOAD as 'larder env' prints it, to a path that exists where the job runs",
			"'%s' does not load into " SHELL ": %s", shim,
			*output ? first_line(output) : "is that a static program?");
		return false;
	}
	if (preloaded && *shim != '/' && strchr(shim, '/'))
		doctor_say(
			doctor, VERDICT_FAIL, "give its absolute path, as 'larder env' does",
			"LD_PRELOAD has '%s', which a process in another directory will not find",
			shim);
	else if (is_disabled())
		doctor_say(doctor, VERDICT_FAIL, "unset LARDER_DISABLE",
			   "LARDER_DISABLE turns the shim off");
	else if (preloaded)
		doctor_ok(doctor, "'%s' is in LD_PRELOAD, and loads", shim);
	else
		doctor_say(doctor, VERDICT_WARN,
			   "start jobs with 'larder run --', or after: eval \"$(larder env)\"",
			   "'%s' loads, but is not in LD_PRELOAD here", shim);
	return true;
}

bool doctor_check_shim(struct doctor *doctor, char shim[PATH_MAX])
{
	const bool preloaded = find_preloaded(shim);
	char output[DOCTOR_TEXT_MAX];

	doctor->topic = "shim";
	if (preloaded)
		return check_loading(doctor, shim, true);
	if (doctor_try(find_own_shim, NULL, PATIENCE_SECONDS, output) != 0) {
		doctor_say(doctor, VERDICT_FAIL,
			   "keep bin/larder and lib/" SHIM_NAME
			   " in one tree, whose path has no space or colon",
			   "%s", output);
		return false;
	}
	snprintf(shim, PATH_MAX, "%.*s", PATH_MAX - 1, output);
	return check_loading(doctor, shim, false);
}

/* Its warnings are the lines that, unlike its decisions, have no process id. */
static const char *find_warning(char *output)
{
	for (char *line; (line = strsep(&output, "\n"));) {
		line += strncmp(line, "larder: ", strlen("larder: ")) == 0 ? strlen("larder: ") : 0;
		if (*line != '[' && strncmp(line, "ignoring ", strlen("ignoring ")) != 0)
			return line;
	}
	return "the shim passed it on";
}

/* Says why not, and returns true, if the shim has logged that it cannot serve the path. */
static bool is_withheld(struct doctor *doctor, const char *path, char *output)
{
	char *reason = strstr(output, CS_NOT_SERVED);

	if (reason)
		doctor_say(
			doctor, VERDICT_FAIL,
			"run 'larder fill' as this user and with these mounts, --exclude what is not data, or fill it at another prefix",
			"'%s' is not served: %s", path, first_line(reason + strlen(CS_NOT_SERVED)));
	return reason;
}

static bool check_prefix(struct doctor *doctor, const struct probe *probe)
{
	char output[DOCTOR_TEXT_MAX];
	const int rc = doctor_try(look_at_path, probe, PATIENCE_SECONDS, output);

	if (is_withheld(doctor, probe->path, output))
		return false;
	if (rc == 0 && strstr(output, "': served as '"))
		return true;
	doctor_say(
		doctor, VERDICT_FAIL,
		"run 'larder verify --repair', and then 'larder fill' with that prefix; check that LD_PRELOAD has this Larder's shim",
		"'%s' is not served: %s", probe->path,
		rc == -ETIMEDOUT ? "a look at it hangs" : find_warning(output));
	return false;
}

/* What the user may not read at the source either is no fault of the cache's. */
static bool check_name(struct doctor *doctor, struct probe probe, const char *path)
{
	char output[DOCTOR_TEXT_MAX];

	probe.test = "-r";
	probe.path = path;
	return doctor_try(look_at_path, &probe, PATIENCE_SECONDS, output) != 0 ||
	       !is_withheld(doctor, path, output);
}

/* Names that agree in these are all served, or none is. */
static uint64_t kind_of(const struct cs_entry *entry)
{
	const uint32_t rights[] = { entry->mode, entry->uid, entry->gid, entry->flags,
				    entry->size == 0 };

	return cs_hash(rights, sizeof(rights), 0);
}

static bool is_new_kind(uint64_t *kinds, unsigned *count, const struct cs_entry *entry)
{
	const uint64_t kind = kind_of(entry);

	for (unsigned i = 0; i < *count; i++)
		if (kinds[i] == kind)
			return false;
	kinds[(*count)++] = kind;
	return true;
}

/* Tries one name of each kind of owner and mode. */
static bool check_names(struct doctor *doctor, const struct probe *prefix,
			const struct cs_index *index)
{
	char below[PATH_MAX], path[2 * PATH_MAX];
	uint64_t kinds[KINDS_MAX];
	struct cs_scan scan;
	unsigned count = 0;
	int rc = cs_scan_all(&scan, index);

	for (int seen = 0; rc > 0 && seen < NAMES_MAX && count < KINDS_MAX; seen++) {
		if (!S_ISLNK(scan.entry.mode) && !(scan.entry.flags & CS_ENTRY_REFUSED) &&
		    is_new_kind(kinds, &count, &scan.entry) && cs_scan_path(&scan, below) == 0) {
			snprintf(path, sizeof(path), "%s/%s", prefix->path, below);
			if (!check_name(doctor, *prefix, path))
				return false;
		}
		rc = cs_scan_next(&scan);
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
