/* Fetches the files that a job is about to read: all at once, or a window ahead of the job. */
#include "tools/fill/fetch_pass.h"
#include "tools/prefetch/prefetcher.h"

static int run_engine(struct engine_settings engine_settings, struct sequence *sequence,
		      struct progress *progress, struct fetch_result *out)
{
	struct engine_result result;
	int rc;

	engine_settings.transfers = &sequence->queue;
	engine_settings.progress = progress;
	engine_settings.poll_seconds = PREFETCHER_POLL_SECONDS;
	rc = engine_run(&engine_settings, &result);
	fetch_result_add(out, &result);
	return rc;
}

static int fetch_at_once(const struct fetch_input *in, struct sequence_input files,
			 struct fetch_pass *pass, struct fetch_result *out)
{
	struct sequence sequence;

	sequence_init(&sequence, files);
	return run_engine(in->engine_settings, &sequence, &pass->progress, out);
}

static int follow_job(const struct fetch_input *in, struct sequence_input files,
		      struct fetch_pass *pass, struct fetch_result *out)
{
	const struct prefetcher_options options = {
		.write_lock = pass->space->quota.write_lock,
		.purpose = in->purpose,
		.may_use_uring = in->request->tuning.io != SOURCE_IO_THREADS,
	};
	struct prefetcher prefetcher;
	int rc = prefetcher_init(&prefetcher, files, options);

	if (rc == 0)
		rc = run_engine(in->engine_settings, &prefetcher.sequence, &pass->progress, out);
	prefetcher_release(&prefetcher);
	return rc;
}

/* `window` is NULL unless the fill follows the job. */
static int run_pass(const struct fetch_input *in, uint64_t cost, struct cs_id_set *requested,
		    struct cs_window *window, struct cs_space *space, struct fetch_result *out)
{
	struct sequence_input files = {
		.order = in->order,
		.slots = &space->slots,
		.requested = requested,
		.window = window,
	};
	struct fetch_pass pass;
	int rc = fetch_pass_begin(&pass, in->request, space, cost, INGEST_PROMPT_COMMIT_SECONDS);

	if (rc < 0)
		return rc;
	files.ingest = pass.ingest;
	if (window)
		rc = follow_job(in, files, &pass, out);
	else
		rc = fetch_at_once(in, files, &pass, out);
	return fetch_pass_end(&pass, rc, out);
}

int fetch_order(const struct fetch_input *in, uint64_t cost, struct cs_id_set *requested,
		struct cs_space *space, struct fetch_result *out)
{
	struct cs_window window;
	int rc;

	if (!in->request->follow)
		return run_pass(in, cost, requested, NULL, space, out);
	rc = cs_window_open(&window, space, in->request->window, cost);
	if (rc == 0)
		rc = run_pass(in, cost, requested, &window, space, out);
	cs_window_close(&window);
	return rc;
}
