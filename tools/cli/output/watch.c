#include "tools/cli/output/watch.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tools/cli/command.h"
#include "tools/util/clock.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

#define CLEAR_SCREEN "\033[H\033[J"

struct look {
	struct status_list statuses;
	double at;
};

/* For each second between two looks. */
struct rates {
	double hits, misses, stored_bytes;
};

/* A count falls when its dataset is made anew or evicted, and that is no rate. */
static double rate_of(uint64_t before, uint64_t now, double seconds)
{
	return now > before ? (double)(now - before) / seconds : 0;
}

static struct rates rates_of(const struct dataset_status *now, const struct look *last,
			     double seconds)
{
	static const struct dataset_status absent;
	const struct dataset_status *before = &absent;

	for (size_t i = 0; i < last->statuses.count; i++)
		if (strcmp(last->statuses.items[i].prefix, now->prefix) == 0)
			before = &last->statuses.items[i];
	return (struct rates){ rate_of(before->counts.hits, now->counts.hits, seconds),
			       rate_of(before->counts.misses, now->counts.misses, seconds),
			       rate_of(dataset_status_cached_bytes(before),
				       dataset_status_cached_bytes(now), seconds) };
}

static void print_heading(void)
{
	printf("%-8s  %7s  %10s  %10s  %12s  %s\n", "time", "cached", "hits/s", "misses/s",
	       "stored/s", "prefix");
}

static void print_table(const struct look *last, const struct look *look)
{
	const time_t now = time(NULL);
	char stamp[sizeof("23:59:59")];

	strftime(stamp, sizeof(stamp), "%T", localtime_r(&now, &(struct tm){ 0 }));
	if (isatty(STDOUT_FILENO)) {
		fputs(CLEAR_SCREEN, stdout);
		print_heading();
	}
	if (look->statuses.count == 0)
		printf("%-8s  no datasets\n", stamp);
	for (size_t i = 0; i < look->statuses.count; i++) {
		const struct dataset_status *status = &look->statuses.items[i];
		const struct rates rates = rates_of(status, last, look->at - last->at);

		printf("%-8s  ", stamp);
		printf(status->error ? "damaged" : "%6.1f%%",
		       dataset_status_percent(dataset_status_cached_bytes(status),
					      status->totals.bytes));
		printf("  %10.1f  %10.1f  %12s  ", rates.hits, rates.misses,
		       text_size(rates.stored_bytes).text);
		report_escaped(stdout, status->prefix);
		putchar('\n');
	}
}

static void print_json(const struct look *last, const struct look *look)
{
	json_t *list = json_array();

	for (size_t i = 0; i < look->statuses.count; i++) {
		const struct dataset_status *status = &look->statuses.items[i];
		const struct rates rates = rates_of(status, last, look->at - last->at);
		json_t *object = dataset_status_json(status);

		json_object_set_new(object, "hits_per_second", json_real(rates.hits));
		json_object_set_new(object, "misses_per_second", json_real(rates.misses));
		json_object_set_new(object, "stored_bytes_per_second",
				    json_real(rates.stored_bytes));
		json_array_append_new(list, object);
	}
	command_print_json(json_pack("{sf so}", "seconds", look->at - last->at, "datasets", list));
}

static bool take_look(struct look *out, const struct cs_cache *cache, const char *name)
{
	*out = (struct look){ .at = clock_now() };
	return !report_failed(status_list_read(&out->statuses, cache, name), "read the cache",
			      cache->dir);
}

void watch_cache(const struct cs_cache *cache, const char *name, double interval, bool as_json)
{
	struct look last, look;
	bool goes_on = take_look(&last, cache, name);

	if (goes_on && !as_json)
		print_heading();
	while (goes_on && fflush(stdout) == 0) {
		clock_sleep_until(last.at + interval);
		goes_on = take_look(&look, cache, name);
		if (goes_on)
			(as_json ? print_json : print_table)(&last, &look);
		status_list_release(&last.statuses);
		last = look;
	}
	status_list_release(&last.statuses);
}
