#include "tools/util/progress.h"

#include <inttypes.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "tools/util/clock.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

#define REDRAW_SECONDS 0.1
#define BAR_MIN 5
#define BAR_MAX 30
#define LINE_MAX_BYTES 256

/* A file costs about as much time as this many bytes. Counting both steadies the estimate. */
#define FILE_WEIGHT 65536.0

static double fraction_done(const struct progress *progress)
{
	double done = (double)progress->bytes + FILE_WEIGHT * (double)progress->files;
	double total = (double)progress->total_bytes + FILE_WEIGHT * (double)progress->total_files;

	return MIN(done / total, 1);
}

static void describe(char line[LINE_MAX_BYTES], const struct progress *progress)
{
	double elapsed = clock_now() - progress->started, bytes = (double)progress->bytes, fraction;
	uint64_t files = progress->files;

	if (progress->total_files == 0) {
		snprintf(line, LINE_MAX_BYTES, "%s %s, %s, %.0f files/s", progress->verb,
			 text_count(files, "file").text, text_size(bytes).text,
			 (double)files / elapsed);
		return;
	}
	fraction = fraction_done(progress);
	snprintf(line, LINE_MAX_BYTES, "%s %" PRIu64 "/%" PRIu64 " files, %s/%s, %s/s, %s left",
		 progress->verb, files, progress->total_files, text_size(bytes).text,
		 text_size((double)progress->total_bytes).text, text_size(bytes / elapsed).text,
		 fraction > 0 ? text_duration(elapsed * (1 - fraction) / fraction).text : "?");
}

static void draw(const struct progress *progress, const char *text)
{
	char line[LINE_MAX_BYTES + BAR_MAX + sizeof("[] ")], *end = line;
	struct winsize window = { 0 };
	int columns, width;

	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
	/* A line that reaches the last column would wrap, and could not be erased. */
	columns = (window.ws_col ? window.ws_col : 80) - 1;
	width = MIN(columns - (int)strlen(text) - (int)strlen("[] "), BAR_MAX);
	if (progress->total_files > 0 && width >= BAR_MIN) {
		int filled = (int)(fraction_done(progress) * width);

		*end++ = '[';
		for (int i = 0; i < width; i++)
			*end++ = i < filled ? '#' : '-';
		end = stpcpy(end, "] ");
	}
	end = stpcpy(end, text);
	line[MIN(end - line, columns)] = '\0';
	report_status(line);
}

static void *tick(void *arg)
{
	struct progress *progress = arg;
	double period = progress->terminal ? REDRAW_SECONDS : progress->interval;
	double due = progress->started + period;
	char text[LINE_MAX_BYTES];

	pthread_mutex_lock(&progress->lock);
	while (progress->running) {
		if (clock_now() < due) {
			clock_wait_until(&progress->wake, &progress->lock, due);
			continue;
		}
		describe(text, progress);
		if (progress->terminal)
			draw(progress, text);
		else
			report("%s", text);
		due = clock_now() + period;
	}
	pthread_mutex_unlock(&progress->lock);
	return NULL;
}

void progress_start(struct progress *progress, const char *verb, uint64_t total_files,
		    uint64_t total_bytes, double interval)
{
	*progress = (struct progress){
		.verb = verb,
		.total_files = total_files,
		.total_bytes = total_bytes,
		.started = clock_now(),
		.interval = interval,
		.terminal = isatty(STDERR_FILENO),
		.running = interval > 0,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wake = PTHREAD_COND_INITIALIZER,
	};
	if (progress->running && pthread_create(&progress->thread, NULL, tick, progress) != 0)
		progress->running = false;
}

void progress_stop(struct progress *progress)
{
	if (!progress->running)
		return;
	pthread_mutex_lock(&progress->lock);
	progress->running = false;
	pthread_cond_signal(&progress->wake);
	pthread_mutex_unlock(&progress->lock);
	pthread_join(progress->thread, NULL);
	report_status("");
}
