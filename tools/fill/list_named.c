/* Lists the names that a manifest gives. The source is asked only for what that leaves open. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/read/source.h"
#include "tools/archive/extract.h"
#include "tools/fill/list.h"
#include "tools/listing/filter.h"
#include "tools/manifest/manifest.h"
#include "tools/util/report.h"

#define RECENT_DIRS 16384

struct naming {
	struct transfer_queue orders;
	struct listing_sink *collector;
	const struct cs_definition *definition;
	const char *manifest_path;
	struct manifest *manifest;
	struct manifest_row row;
	bool has_row;

	/* In place, every name needs the identity that it has at the source, directories too. */
	bool in_place;
	uint64_t dirs_asked[RECENT_DIRS]; /* hashes; one that is forgotten is asked for again */
	size_t asked_length; /* of the row's path: the directories within it have been dealt with */
};

struct question {
	struct transfer order;
	char path[];
};

static int open_manifest(struct naming *naming)
{
	int fd = open(naming->manifest_path, O_RDONLY | O_CLOEXEC);
	int rc = fd < 0 ? -errno
			: manifest_open(&naming->manifest, fd,
					naming->collector->fill->source->name);

	report_failed(rc, "read the manifest", naming->manifest_path);
	return rc;
}

static int read_row(struct naming *naming)
{
	int rc = naming->manifest ? manifest_next(naming->manifest, &naming->row) : 0;

	if (rc < 0)
		report("cannot read the manifest '%s': %s", naming->manifest_path,
		       manifest_error(naming->manifest));
	return rc;
}

/* A bad line should show before hours of requests, and not after. */
static int check_manifest(struct naming *naming)
{
	int rc = open_manifest(naming);

	while (rc >= 0 && (rc = read_row(naming)) > 0)
		continue;
	manifest_close(naming->manifest);
	naming->manifest = NULL;
	return rc;
}

static int ask(struct transfer **out, const char *path, size_t length)
{
	struct question *question = malloc(sizeof(*question) + length + 1);

	if (!question) {
		report("out of memory");
		return -ENOMEM;
	}
	question->order = (struct transfer){ question->path };
	*(char *)mempcpy(question->path, path, length) = '\0';
	*out = &question->order;
	return 1;
}

/* Returns 0 if all the directories above the row have been asked for. */
static int ask_for_parent(struct naming *naming, struct transfer **out)
{
	const char *path = naming->row.path;

	for (const char *end = path; end; end = strchr(end + 1, '/')) {
		const uint64_t hash = cs_hash(path, end - path, 0);
		uint64_t *place = &naming->dirs_asked[hash % RECENT_DIRS];

		if (*place != hash && (size_t)(end - path) >= naming->asked_length) {
			*place = hash;
			naming->asked_length = end - path + 1;
			return ask(out, path, end - path);
		}
	}
	return 0;
}

static int add_declared(struct naming *naming)
{
	const struct manifest_row *row = &naming->row;
	struct cs_entry entry = source_entry(row->is_dir ? S_IFDIR : S_IFREG);
	struct sink *sink = &naming->collector->sink;

	if (row->has_mtime)
		entry.mtime = row->mtime;
	if (!row->is_dir) {
		entry.flags = CS_ENTRY_DECLARED;
		entry.size = row->size;
		entry.tag = row->etag;
		entry.tag_length = strlen(row->etag);
	}
	return sink->add_key(sink, row->path, &entry);
}

static bool must_ask(const struct naming *naming)
{
	const struct manifest_row *row = &naming->row;

	if (naming->in_place || row->is_dir)
		return naming->in_place;
	/* No fetch would show that a file is not empty after all. */
	if (!row->has_size || row->size == 0)
		return true;
	/* Offsets in a shard are only as good as its version, which a size alone does not tell. */
	return extract_is_wanted(naming->definition, row->path);
}

/* Returns as `next` in struct transfer_queue, but with 0 if the row needs no more. */
static int take_row(struct naming *naming, struct transfer **out)
{
	const struct manifest_row *row = &naming->row;
	const bool is_archive = naming->collector->fill->archive;
	int rc;

	naming->has_row = false;
	if (!is_archive &&
	    filter_judge_whole(naming->definition, true, row->path, row->is_dir) == FILTER_DROP)
		return 0;
	if (naming->in_place && (rc = ask_for_parent(naming, out)) != 0) {
		naming->has_row = true;
		return rc;
	}
	if (must_ask(naming))
		return ask(out, row->path, strlen(row->path));
	return add_declared(naming);
}

static int next(struct transfer_queue *orders, struct transfer **out)
{
	struct naming *naming = (struct naming *)orders;
	int rc = 0;

	while (rc == 0) {
		if (!naming->has_row) {
			rc = read_row(naming);
			if (rc <= 0)
				break;
			naming->asked_length = 0;
		}
		rc = take_row(naming, out);
	}
	return rc;
}

static int put(struct transfer_queue *orders, struct transfer *order, uint64_t at, const char *data,
	       size_t length)
{
	struct naming *naming = (struct naming *)orders;
	struct sink *sink = &naming->collector->sink;
	struct cs_entry *entry = &order->file;

	(void)at, (void)data, (void)length;
	if (S_ISDIR(entry->mode) && naming->in_place)
		entry->flags |= CS_ENTRY_PARTIAL;
	if (S_ISDIR(entry->mode) || S_ISREG(entry->mode))
		return sink->add_key(sink, order->path, entry);
	sink->skip(sink, order->path, "it is a device, a FIFO or a socket");
	return 0;
}

static int end(struct transfer_queue *orders, struct transfer *order, bool whole)
{
	(void)orders, (void)whole;
	free(order);
	return 0;
}

static int run(struct naming *naming)
{
	struct fill *fill = naming->collector->fill;
	struct engine_job job = fill_job(fill, &naming->orders, NULL);
	struct engine_result result;
	int rc;

	job.describes = job.changes_are_failures = job.all_or_nothing = job.unproven = true;
	rc = engine_run(&job, &result);
	/*
	 * A name that the source lacks is a file that failed. Any other failure leaves the
	 * listing short.
	 */
	fill->result->absent_files = result.failed;
	if (result.failed > 0 && !result.gave_up && naming->manifest &&
	    manifest_may_be_table(naming->manifest))
		report("the manifest was read as one path a line (a table needs a header with a 'path' column)");
	if (fill->archive && result.failed && strpbrk(fill->archive, "*{"))
		report("an address takes no pattern (name the directory, and pass --unpack '*.tar')");
	return rc ?: result.gave_up || (fill->archive && result.failed) ? -EIO : 0;
}

int list_named(struct listing_sink *collector)
{
	const struct fill *fill = collector->fill;
	struct naming naming = {
		.orders = { next, put, end },
		.collector = collector,
		.definition = &fill->request->definition,
		.manifest_path =
			cs_definition_get(&fill->request->definition, SOURCE_KEY_MANIFEST, NULL),
		.row.path = fill->archive,
		.has_row = fill->archive,
		.in_place = cs_is_in_place(fill->address, fill->prefix),
	};
	int rc = fill->archive ? 0 : check_manifest(&naming) ?: open_manifest(&naming);

	if (rc == 0)
		rc = run(&naming);
	manifest_close(naming.manifest);
	return rc;
}
