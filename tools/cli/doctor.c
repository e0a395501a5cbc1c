/* larder doctor */
#include "tools/doctor/doctor.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/space/fill_stats.h"
#include "cachestore/write/cache_admin.h"
#include "cachestore/write/drive_list_update.h"
#include "cachestore/write/pack_files.h"
#include "tools/cli/command.h"
#include "tools/dataset/locate.h"
#include "tools/util/text.h"

#define PATIENCE_SECONDS 20

struct visit {
	struct doctor doctor;
	struct cs_cache cache;
	struct cs_dataset dataset;
	const char *shim; /* NULL if none loads */
	unsigned datasets, most_packs;
	struct cs_min_free floor;    /* of the last dataset, or the default */
	struct cs_definition limits; /* from the job's variables */
	bool misses_fail;	     /* likewise */
};

static void check_share(struct visit *visit, const struct cs_index *index, const char *prefix)
{
	struct cs_fill_stats fill_stats = { 0 };

	if (cs_fill_stats_read(&visit->dataset, index, &fill_stats) == 0 &&
	    fill_stats.missing_files == 0)
		doctor_ok(&visit->doctor, "'%s' is all cached: %s", prefix,
			  text_count(index->totals.files, "file").text);
	else if (visit->misses_fail)
		doctor_say(&visit->doctor, VERDICT_FAIL,
			   "run 'larder fill' with that prefix, or unset LARDER_ON_MISS",
			   "'%s' lacks %s, which a job cannot read with LARDER_ON_MISS=error",
			   prefix, text_count(fill_stats.missing_files, "file").text);
	else
		doctor_say(&visit->doctor, VERDICT_WARN,
			   "unless it is meant not to fit, run 'larder fill' with that prefix",
			   "'%s' lacks %s, %s, which a job gets from the source", prefix,
			   text_count(fill_stats.missing_files, "file").text,
			   text_size((double)fill_stats.missing_bytes).text);
}

static int check_dataset(const char *name, void *arg)
{
	struct visit *visit = arg;
	struct cs_dataset *dataset = &visit->dataset;
	struct cs_index index = { 0 };
	char prefix[PATH_MAX];
	int rc;

	if (!locate_prefix_of(prefix, &visit->cache, name))
		return 0;
	visit->datasets++;
	visit->doctor.topic = "dataset";
	rc = cs_dataset_read(dataset, &visit->cache, name) ?: cs_index_open(&index, dataset);
	if (rc < 0) {
		doctor_say(&visit->doctor, VERDICT_FAIL, "run 'larder verify --repair'",
			   "cannot open '%s': %s", prefix, cs_strerror(rc));
		return 0;
	}
	if (!cs_definition_get(&dataset->definition, CS_KEY_NODES, NULL))
		check_share(visit, &index, prefix);
	doctor_check_pool(&visit->doctor, &dataset->definition);
	if (visit->shim)
		doctor_check_serving(&visit->doctor, visit->shim, dataset, &index);
	doctor_check_source(&visit->doctor, dataset, &index);
	visit->most_packs = MAX(visit->most_packs, cs_pack_count(dataset));
	visit->floor = cs_min_free_of(&dataset->definition);
	cs_index_close(&index);
	return 0;
}

static int try_to_locate(const void *list)
{
	return !locate_drives(&(struct cs_cache){ 0 }, list);
}

static void check_drive(struct visit *visit, const char *dir)
{
	const bool has_own_floor = visit->limits.length > 0;

	visit->doctor.topic = "disk";
	if (visit->datasets > 0 && access(dir, F_OK) != 0)
		doctor_say(
			&visit->doctor, VERDICT_FAIL,
			"mount it, or take it out of LARDER_CACHE and run 'larder gc --forget-drives'; if it is new, a fill makes it",
			"the drive '%s' is not there", dir);
	else
		doctor_check_drive(&visit->doctor, dir,
				   has_own_floor ? cs_min_free_of(&visit->limits) : visit->floor);
}

static void say_away(const char *dir, void *arg)
{
	struct doctor *doctor = arg;

	doctor->topic = "disk";
	doctor_say(doctor, VERDICT_FAIL, LOCATE_AWAY_REMEDY, "the drive '%s' is not there", dir);
}

static void check_cache(struct visit *visit, const char *list)
{
	const char *naming = "set LARDER_CACHE to the directory that 'larder fill' was given";
	struct doctor *doctor = &visit->doctor;
	char output[DOCTOR_TEXT_MAX] = "";
	int rc;

	doctor->topic = "cache";
	if (doctor_try(try_to_locate, list, PATIENCE_SECONDS, output) != 0 ||
	    !locate_drives(&visit->cache, list)) {
		doctor_say(doctor, VERDICT_FAIL, naming, "%s",
			   *output ? output : "its disk does not answer");
		return;
	}
	if (locate_is_denied(&visit->cache)) {
		doctor_say(doctor, VERDICT_FAIL, LOCATE_DENIED_REMEDY,
			   "cannot read '%s': Permission denied", visit->cache.dir);
		return;
	}
	rc = cs_cache_check(visit->cache.dir);
	if (rc < 0 && rc != -ENOENT)
		doctor_say(doctor, VERDICT_FAIL,
			   rc == -EBADMSG ? "run 'larder verify --repair'" : naming,
			   "cannot read '%s': %s", visit->cache.dir, cs_strerror(rc));
	cs_cache_each(visit->cache.dir, check_dataset, visit);
	doctor->topic = "cache";
	if (visit->datasets == 0 && (rc == 0 || rc == -ENOENT))
		doctor_say(
			doctor, VERDICT_FAIL,
			"run 'larder fill', or set LARDER_CACHE to the directory that it was given; another user's fill needs --share",
			"'%s' has no datasets for this user, so nothing is served",
			visit->cache.dir);
	for (unsigned drive = 0; drive < visit->cache.drive_count; drive++)
		check_drive(visit, visit->cache.drives[drive]);
	cs_drive_list_each_away(&visit->cache, say_away, doctor);
}

/* A job's own floor goes before the stored one. */
static void take_jobs_settings(struct visit *visit)
{
	struct options options;

	if (options_parse(&options, SCOPE_JOB, 1, (char *[]){ "doctor", NULL })) {
		options_add_limit(&options, OPTION_MIN_FREE, &visit->limits);
		visit->misses_fail = options.values[OPTION_ON_MISS].number == ON_MISS_ERROR;
	}
	options_release(&options);
}

static int run(const struct options *options)
{
	struct visit visit = { { option_is_on(options, OPTION_JSON) ? json_array() : NULL },
			       .floor.percent = CS_MIN_FREE_PERCENT };
	struct doctor *doctor = &visit.doctor;
	const unsigned *counts = doctor->counts;
	char shim[PATH_MAX];

	if (doctor_check_variables(doctor))
		take_jobs_settings(&visit);
	visit.shim = doctor_check_shim(doctor, shim) ? shim : NULL;
	check_cache(&visit, options->values[OPTION_CACHE].text);
	doctor_check_uring(doctor);
	doctor_check_descriptors(doctor, visit.most_packs);

	if (!doctor->list)
		printf("\n%s, %s\n", text_count(counts[VERDICT_FAIL], "failure").text,
		       text_count(counts[VERDICT_WARN], "warning").text);
	else if (!command_print_json(json_pack("{si si so}", "failures", counts[VERDICT_FAIL],
					       "warnings", counts[VERDICT_WARN], "checks",
					       doctor->list)))
		return EXIT_FAILURE;
	return counts[VERDICT_FAIL] > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command command_doctor = {
	.name = "doctor",
	.operands = "",
	.summary = "check that jobs on this node will read from the cache",
	.details =
		"Checks that jobs on this node will read from the cache, and says how to fix each\n"
		"problem that it finds. It looks at the LARDER_ variables, the library in\n"
		"LD_PRELOAD, each dataset and its source, the cache's disks, and the node's\n"
		"limits.\n\n"
		"Run it in the same way as your job: in the same container, and as the same user.\n"
		"The exit status is 1 if any check fails.\n\n"
		"Example:\n"
		"  larder run -- larder doctor\n",
	.scope = SCOPE_ADMIN,
	.usage_status = EXIT_USAGE,
	.run = run,
};
