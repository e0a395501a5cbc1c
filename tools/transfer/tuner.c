#include "tools/transfer/tuner.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "cachestore/host/runtime/run_dir.h"
#include "tools/source/common/source.h"
#include "tools/util/parse.h"

/* A request costs about as much time as this many bytes. */
#define REQUEST_WEIGHT 65536.0

#define CLIMBING_SECONDS 0.2
#define STEADY_SECONDS 1.0
#define RESTING_WINDOWS 2
#define RESTING_WINDOWS_MAX 6

/* Each step, and how the rate must compare for it to stand. */
#define CLIMB_STEP 2.0
#define CLIMB_GAIN 1.15
#define UP_STEP 1.5
#define UP_GAIN 1.04
#define UP_YIELD 0.1 /* a small step need only gain this share of itself */
#define DOWN_STEP 0.75
#define DOWN_GAIN 0.98 /* where all numbers do as well, it drifts to the lowest */
#define CLEAR_LOSS 0.9

/* It backs off when over a tenth of requests fail. One that is throttled counts five times. */
#define BACK_OFF_STEP 0.7
#define CLOSE_STEP 1.05 /* this near to a limit, it stops closing in */
#define THROTTLED_WEIGHT 5
#define TROUBLE_DIVISOR 10
#define TROUBLE_FREE 5

static void start_window(struct tuner *tuner, double now)
{
	tuner->started = now;
	tuner->work = 0;
	tuner->events = tuner->trouble = 0;
}

static void set_jobs(struct tuner *tuner, unsigned jobs)
{
	tuner->jobs = jobs;
	tuner->round++;
	tuner->settled = false;
	start_window(tuner, 0);
}

static unsigned scale(const struct tuner *tuner, unsigned jobs, double step)
{
	const double scaled = step > 1 ? ceil(jobs * step) : floor(jobs * step);

	return (unsigned)MAX(MIN(scaled, tuner->most), 1);
}

void tuner_init(struct tuner *tuner, unsigned jobs, unsigned most, bool fixed)
{
	*tuner = (struct tuner){ .most = most ?: MAX(jobs, SOURCE_JOBS_MAX), .fixed = fixed };
	tuner->jobs = tuner->best = MIN(jobs, tuner->most);
}

void tuner_restart(struct tuner *tuner)
{
	tuner->climbing = tuner->upward = true;
	tuner->rest = tuner->vain = tuner->ceiling = 0;
	set_jobs(tuner, tuner->best);
}

static double next_step(const struct tuner *tuner)
{
	if (tuner->upward)
		return tuner->climbing ? CLIMB_STEP : UP_STEP;
	return tuner->climbing ? 1 / CLIMB_STEP : DOWN_STEP;
}

static void start_trial(struct tuner *tuner)
{
	unsigned jobs = MAX(scale(tuner, tuner->best, next_step(tuner)), tuner->former);

	tuner->former = 0;
	if (tuner->ceiling)
		jobs = MIN(jobs, (tuner->best + tuner->ceiling + 1) / 2);
	if (jobs != tuner->best) {
		set_jobs(tuner, jobs);
		return;
	}
	tuner->upward = jobs == 1;
	tuner->rest = tuner->climbing ? 0 : RESTING_WINDOWS_MAX;
	tuner->climbing = false;
}

static void end_trials(struct tuner *tuner, bool turn)
{
	tuner->upward ^= turn;
	tuner->climbing = false;
	/* A trial has its cost, so they grow rarer while they find nothing. */
	tuner->rest = MIN(RESTING_WINDOWS + tuner->vain, RESTING_WINDOWS_MAX);
	tuner->vain++;
	tuner->best_rate = 0;
	set_jobs(tuner, tuner->best);
}

static void judge_trial(struct tuner *tuner, double rate)
{
	const double gain = rate / tuner->best_rate, step = (double)tuner->jobs / tuner->best;

	tuner->informed = true;
	if (tuner->jobs >= tuner->ceiling)
		tuner->ceiling = 0;
	if (gain <= (step > 1 ? MIN(1 + (step - 1) * UP_YIELD, UP_GAIN) : DOWN_GAIN)) {
		/* A way up may have ended on a window that was slow by chance. */
		end_trials(tuner, tuner->vain > 0 || step < 1 || gain < CLEAR_LOSS);
		return;
	}
	tuner->best = tuner->jobs;
	tuner->vain = 0;
	tuner->best_rate = rate;
	if (!tuner->upward) {
		tuner->climbing = gain > CLIMB_GAIN;
	} else if (tuner->climbing && gain <= CLIMB_GAIN) {
		end_trials(tuner, false);
		return;
	}
	start_trial(tuner);
}

static void end_window(struct tuner *tuner, double now)
{
	const double rate = tuner->work / (now - tuner->started);

	start_window(tuner, now);
	if (tuner->jobs != tuner->best) {
		judge_trial(tuner, rate);
		return;
	}
	tuner->best_rate =
		tuner->climbing || tuner->best_rate == 0 ? rate : (tuner->best_rate + rate) / 2;
	if (tuner->rest <= 1)
		start_trial(tuner);
	else
		tuner->rest--;
}

static void back_off(struct tuner *tuner)
{
	tuner->informed = true;
	if (tuner->jobs > tuner->best) {
		const bool close = tuner->jobs <= scale(tuner, tuner->best, CLOSE_STEP);

		tuner->ceiling = tuner->jobs;
		if (close) {
			end_trials(tuner, true);
			return;
		}
		tuner->upward = true;
		tuner->rest = 0;
		set_jobs(tuner, tuner->best);
		return;
	}
	/*
	 * After an outage, the way back up should be short. If it was none, one trial shows
	 * that.
	 */
	tuner->former = MAX(tuner->former, tuner->best);
	tuner->best = scale(tuner, tuner->jobs, BACK_OFF_STEP);
	tuner_restart(tuner);
}

void tuner_note(struct tuner *tuner, double now, unsigned round, enum tuner_event event,
		uint64_t bytes)
{
	if (tuner->fixed)
		return;
	if (event >= TUNER_FAILED) {
		/* One that was made before the latest change says nothing of the present number. */
		if (round == tuner->round)
			tuner->trouble += event == TUNER_THROTTLED ? THROTTLED_WEIGHT : 1;
		if (tuner->trouble > TROUBLE_FREE + tuner->events / TROUBLE_DIVISOR)
			back_off(tuner);
		return;
	}
	tuner->work += (double)bytes + (event == TUNER_DONE ? REQUEST_WEIGHT : 0);
	/* Replies tend to come in waves of `jobs`, so a window holds whole waves. */
	if (++tuner->events % tuner->jobs != 0)
		return;
	if (!tuner->settled) {
		tuner->settled = true;
		start_window(tuner, now);
	} else if (tuner->events > tuner->jobs &&
		   now - tuner->started >= (tuner->climbing ? CLIMBING_SECONDS : STEADY_SECONDS)) {
		end_window(tuner, now);
	}
}

static FILE *open_memory(const char *cache, uint64_t source, const char *mode)
{
	char dir[CS_PATH_MAX], path[PATH_MAX];

	if (cs_run_dir(dir, cache) < 0)
		return NULL;
	snprintf(path, sizeof(path), "%s/jobs-%016" PRIx64, dir, source);
	return fopen(path, mode);
}

unsigned tuner_recall(const char *cache, uint64_t source)
{
	FILE *file = open_memory(cache, source, "re");
	char text[16];
	uint64_t jobs;
	bool known = file && fgets(text, sizeof(text), file) && parse_count(text, &jobs);

	if (file)
		fclose(file);
	return known && jobs <= SOURCE_JOBS_MAX ? jobs : 0;
}

/* If this fails, the next fill only starts from the usual number. */
void tuner_remember(const char *cache, uint64_t source, unsigned jobs)
{
	FILE *file = open_memory(cache, source, "we");

	if (file) {
		fprintf(file, "%u", jobs);
		fclose(file);
	}
}
