#include "tools/job/launch.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/runtime/miss_protocol.h"
#include "tools/dataset/locate.h"
#include "tools/job/cache_contents.h"
#include "tools/util/clock.h"
#include "tools/util/path.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

bool launch_find_shim(char shim[PATH_MAX])
{
	static const char *const places[] = { "/proc/self/exe/../" SHIM_NAME,
					      "/proc/self/exe/../../lib/" SHIM_NAME };

	for (size_t i = 0; i < sizeof(places) / sizeof(*places); i++) {
		if (path_canonical(shim, places[i]) < 0 || access(shim, R_OK) != 0)
			continue;
		if (!strpbrk(shim, PRELOAD_SEPARATORS))
			return true;
		report("cannot preload '%s': LD_PRELOAD cannot hold a space or a colon (move it)",
		       shim);
		return false;
	}
	report("cannot find " SHIM_NAME
	       " beside this program or in ../lib (run make, or install Larder again)");
	return false;
}

/* Others keep their place, since some, like a sanitizer's run-time, insist on being first. */
char *launch_preload_with(const char *shim)
{
	const char *old = getenv("LD_PRELOAD");
	char *list = malloc((old ? strlen(old) : 0) + strlen(shim) + sizeof(":")), *end = list;

	if (!list)
		return NULL;
	for (size_t length; old && *(old += strspn(old, PRELOAD_SEPARATORS)); old += length) {
		length = strcspn(old, PRELOAD_SEPARATORS);
		*(char *)mempcpy(end, old, length) = '\0';
		/* Two shims would each serve the other's calls. */
		if (strcmp(basename(end), SHIM_NAME) != 0)
			end = stpcpy(end + length, ":");
	}
	stpcpy(end, shim);
	return list;
}

/* The steps of a Slurm job share its name, and so does a launch within a launch. */
static const char *name_job(char out[PATH_MAX])
{
	const char *slurm = text_getenv("SLURM_JOB_ID");

	if (slurm)
		snprintf(out, PATH_MAX, "slurm-%s", slurm);
	else
		snprintf(out, PATH_MAX, "%d-%.0f", getpid(), 1e6 * clock_now());
	return text_getenv(CS_JOB_VARIABLE) ?: out;
}

static bool set_mapped(const struct options *options, const struct cs_cache *cache,
		       bool (*set)(const char *name, const char *value, void *arg), void *arg)
{
	struct cache_contents contents;

	cache_contents_read(&contents, cache);
	/* Pinning has a warning of its own. */
	if (!option_is_on(options, OPTION_PIN))
		cache_contents_warn(&contents);
	return !contents.has_mapped || set(CS_PREFIXES_VARIABLE, contents.mapped.text, arg);
}

bool launch_each_variable(const struct options *options,
			  bool (*set)(const char *name, const char *value, void *arg), void *arg)
{
	struct cs_cache cache;
	char drives[sizeof(cache.drives)], path[PATH_MAX], name[OPTION_VARIABLE_MAX];
	char *preload;
	bool done;

	if (!locate_cache(&cache, options->values[OPTION_CACHE].text) || !launch_find_shim(path))
		return false;
	preload = launch_preload_with(path);
	if (!preload)
		report("out of memory");
	done = preload && set("LD_PRELOAD", preload, arg);
	free(preload);

	for (int id = 0; done && id < OPTION_COUNT; id++) {
		const char *value = id == OPTION_CACHE ? cs_cache_format(drives, &cache)
						       : options->values[id].text;

		if (!value || !option_in_scope(id, SCOPE_JOB))
			continue;
		/* The job's processes may each have another working directory. */
		if (id == OPTION_LOG_FILE && *value != '/' && path_canonical(path, value) == 0)
			value = path;
		done = set(option_variable(name, id), value, arg);
	}
	if (done && options->values[OPTION_MAX_RATE].text)
		done = set(CS_JOB_VARIABLE, name_job(path), arg);
	return done && set_mapped(options, &cache, set, arg);
}
