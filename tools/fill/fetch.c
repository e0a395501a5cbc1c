/*
 * Decides which files a fill fetches, and which come first:
 *
 * - In a pool: this node's partition, and then the read order, if there is one.
 * - With a read order: its files, and then the rest, unless the fill follows the job.
 * - For a repair: only the files that it names.
 * - Otherwise: every missing file.
 */
#include "tools/fill/fetch.h"

#include "tools/util/report.h"

static int fetch_all(const struct fetch_input *in, struct cs_space *space, struct fetch_result *out)
{
	const struct fill_request *request = in->request;
	struct fetch_selection selection = {
		.only = request->only,
		.cost = request->only ? request->only_cost : space->inventory.missing_cost,
	};
	const int rc = cs_space_make_room(space, selection.cost);

	if (rc < 0)
		return rc;
	/* Making room may have dropped files. */
	if (!request->only)
		selection.cost = space->inventory.missing_cost;
	return fetch_selected(in, &selection, space, out);
}

/* Fetches the files of the read order, and with `then_the_rest` every other missing file too. */
static int fetch_order_first(const struct fetch_input *in, bool then_the_rest,
			     struct cs_space *space, struct fetch_result *out)
{
	struct cs_id_set requested;
	uint64_t cost = 0;
	int rc = cs_id_set_init(&requested, space->index->next_id);

	if (rc == 0)
		rc = cs_space_make_room_for_order(space, &in->order->ids, then_the_rest, &cost);
	if (rc == 0)
		rc = fetch_order(in, cost, &requested, space, out);
	if (rc == 0 && then_the_rest) {
		/*
		 * A new quota would include what the last one had set aside for packs and did not
		 * need. If the order did not fit, that space is for its next files, and not for
		 * others.
		 */
		const struct fetch_selection rest = {
			.except = &requested,
			.cost = space->inventory.missing_cost,
			.keeps_quota = space->quota.reached != CS_LIMIT_NONE,
		};

		rc = fetch_selected(in, &rest, space, out);
	}
	cs_id_set_release(&requested);
	return rc;
}

/* The other nodes count on this node's partition, so that comes even before its own job's order. */
static int fetch_partition_first(const struct fetch_input *in, struct cs_space *space,
				 struct fetch_result *out)
{
	struct fetch_selection partition = { .only = &space->partition.ids };
	int rc = cs_space_make_room_for_partition(space);

	if (rc < 0)
		return rc;
	partition.cost = space->partition.missing_cost;
	rc = fetch_selected(in, &partition, space, out);
	if (rc < 0 || !in->order)
		return rc;
	rc = cs_space_recount(space);
	if (rc < 0)
		return rc;
	return fetch_order_first(in, false, space, out);
}

static int make_room_and_fetch(const struct fetch_input *in, struct cs_space *space,
			       struct fetch_result *out)
{
	const struct fill_request *request = in->request;
	int rc;

	if (space->is_idle)
		return 0;
	/* With --index-only nothing is fetched, but the dataset must still keep to its limits. */
	if (request->index_only)
		return cs_space_make_room(space, 0);

	if (space->partition.node_count > 0 && !request->only)
		rc = fetch_partition_first(in, space, out);
	else if (in->order)
		rc = fetch_order_first(in, !request->follow, space, out);
	else
		rc = fetch_all(in, space, out);

	/* The files that the window has dropped are missing again. */
	if (rc == 0 && request->follow)
		rc = cs_space_recount(space);
	if (rc < 0)
		return rc;
	return cs_spool_prune(&space->spool, NULL, NULL);
}

bool fetch_missing(const struct fetch_input *in, struct cs_space *space, struct fetch_result *out)
{
	const int rc = make_room_and_fetch(in, space, out);

	return !report_failed(rc, "write to the cache", in->request->cache->dir);
}
