/*
 * Spends what is left of the quota on parts of the large files that did not fit whole. It takes one
 * file at a time, from its start, so that a budget leaves few files partial.
 */
#include "tools/fill/fetch_pass.h"
#include "tools/ingest/missing.h"

/* Holes give their space back, so a file is taken up again for as long as that gets further. */
static int fetch_parts_of(struct missing_part *part, struct engine_settings engine_settings,
			  struct fetch_result *out)
{
	struct engine_result result;
	int rc, end_rc;

	do {
		engine_settings.transfers = missing_part_transfer(part);
		rc = engine_run(&engine_settings, &result);
		fetch_result_add(out, &result);
	} while (rc == 0 && part->outcome == MISSING_PART_STORED && !out->gave_up);
	end_rc = missing_part_end(part);
	return rc < 0 ? rc : end_rc;
}

int fetch_parts(const struct fetch_input *in, const uint64_t *positions, size_t count,
		struct fetch_pass *pass, struct fetch_result *out)
{
	struct engine_settings engine_settings = in->engine_settings;
	int rc = 0;

	engine_settings.progress = &pass->progress;
	for (size_t i = 0; rc == 0 && i < count && !out->gave_up; i++) {
		struct missing_part part = {
			.index = pass->space->index,
			.position = positions[i],
			.store = pass->ingest,
		};

		rc = fetch_parts_of(&part, engine_settings, out);
		if (part.outcome == MISSING_PART_REFUSED)
			break;
	}
	return rc;
}
