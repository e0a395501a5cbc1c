/*
 * Lists the names that a manifest gives, or the one archive that is the source. A row that says
 * enough about its file goes straight to the sink. For any other, the engine asks the source to
 * describe the file.
 */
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

struct lister {
	struct transfer_queue queue;
	struct sink *sink;
	const struct cs_definition *definition;
	const char *source_name;
	const char *archive; /* as in struct fill_source */
	const char *manifest_path;
	struct manifest *manifest; /* NULL for an archive */
	struct manifest_row row;
	bool has_row; /* `row` is not finished with */

	/* In place, every file and directory needs the identity that it has at the source. */
	bool in_place;
	/*
	 * The hashes of directories that were described. One that is forgotten is described again.
	 */
	uint64_t recent_dirs[RECENT_DIRS];
	/* The row's directories whose paths are shorter than this have been dealt with. */
	size_t parents_done;
};

/* A transfer of a file's description, with its own copy of the path. */
struct description {
	struct transfer transfer;
	char path[];
};

static int open_manifest(struct lister *lister)
{
	const int fd = open(lister->manifest_path, O_RDONLY | O_CLOEXEC);
	const int rc = fd < 0 ? -errno : manifest_open(&lister->manifest, fd, lister->source_name);

	report_failed(rc, "read the manifest", lister->manifest_path);
	return rc;
}

/* Returns 1 with a row, 0 at the end, or an error. */
static int read_row(struct lister *lister)
{
	int rc;

	if (!lister->manifest)
		return 0;
	rc = manifest_next(lister->manifest, &lister->row);
	if (rc < 0)
		report("cannot read the manifest '%s': %s", lister->manifest_path,
		       manifest_error(lister->manifest));
	return rc;
}

/* Reads the whole manifest once, so that a bad line shows before hours of requests, not after. */
static int check_manifest(struct lister *lister)
{
	int rc = open_manifest(lister);

	if (rc < 0)
		return rc;
	do {
		rc = read_row(lister);
	} while (rc > 0);
	manifest_close(lister->manifest);
	lister->manifest = NULL;
	return rc;
}

/* Returns 1 with a transfer that describes the first `length` bytes of `path`, or an error. */
static int describe(struct transfer **out, const char *path, size_t length)
{
	struct description *description = malloc(sizeof(*description) + length + 1);

	if (!description) {
		report("out of memory");
		return -ENOMEM;
	}
	memcpy(description->path, path, length);
	description->path[length] = '\0';
	description->transfer = (struct transfer){ .path = description->path };
	*out = &description->transfer;
	return 1;
}

/* Describes the next directory above the row, from the root down. Returns 0 if none is left. */
static int describe_parent(struct lister *lister, struct transfer **out)
{
	const char *path = lister->row.path;

	for (const char *end = path; end; end = strchr(end + 1, '/')) {
		const size_t length = end - path;
		const uint64_t hash = cs_hash(path, length, 0);
		uint64_t *recent = &lister->recent_dirs[hash % RECENT_DIRS];

		if (*recent == hash || length < lister->parents_done)
			continue;
		*recent = hash;
		lister->parents_done = length + 1;
		return describe(out, path, length);
	}
	return 0;
}

/* Adds the row as the manifest has it, without a request to the source. */
static int add_declared(struct lister *lister)
{
	const struct manifest_row *row = &lister->row;
	struct cs_entry entry = source_entry(row->is_dir ? S_IFDIR : S_IFREG);

	if (row->has_mtime)
		entry.mtime = row->mtime;
	if (!row->is_dir) {
		entry.flags = CS_ENTRY_DECLARED;
		entry.size = row->size;
		entry.tag = row->etag;
		entry.tag_length = strlen(row->etag);
	}
	return lister->sink->add_key(lister->sink, row->path, &entry);
}

static bool needs_description(const struct lister *lister)
{
	const struct manifest_row *row = &lister->row;

	if (lister->in_place)
		return true;
	if (row->is_dir)
		return false;
	/* An empty file is never fetched, so nothing else would show that its size is wrong. */
	if (!row->has_size || row->size == 0)
		return true;
	/*
	 * Offsets in a shard hold only for one version of it, and a size does not tell the version.
	 */
	return extract_is_wanted(lister->definition, row->path);
}

static bool is_filtered_out(const struct lister *lister)
{
	const struct manifest_row *row = &lister->row;

	if (lister->archive)
		return false;
	return filter_judge_whole(lister->definition, true, row->path, row->is_dir) == FILTER_DROP;
}

/* Takes one step with the row. Returns 1 with a transfer, 0 if it needed none, or an error. */
static int handle_row(struct lister *lister, struct transfer **out)
{
	const char *path = lister->row.path;

	if (is_filtered_out(lister)) {
		lister->has_row = false;
		return 0;
	}
	if (lister->in_place) {
		const int rc = describe_parent(lister, out);

		if (rc != 0)
			return rc;
	}
	lister->has_row = false;
	if (needs_description(lister))
		return describe(out, path, strlen(path));
	return add_declared(lister);
}

static int next_transfer(struct transfer_queue *queue, struct transfer **out)
{
	struct lister *lister = (struct lister *)queue;
	int rc = 0;

	while (rc == 0) {
		if (!lister->has_row) {
			rc = read_row(lister);
			if (rc <= 0)
				break;
			lister->has_row = true;
			lister->parents_done = 0;
		}
		rc = handle_row(lister, out);
	}
	return rc;
}

static int put_description(struct transfer_queue *queue, struct transfer *transfer, uint64_t at,
			   const char *data, size_t length)
{
	const struct lister *lister = (struct lister *)queue;
	struct cs_entry *entry = &transfer->file;
	struct sink *sink = lister->sink;

	(void)at, (void)data, (void)length;
	if (!S_ISDIR(entry->mode) && !S_ISREG(entry->mode)) {
		sink->skip(sink, transfer->path, "it is a device, a FIFO or a socket");
		return 0;
	}
	/* The real directory may have names that the manifest does not. */
	if (S_ISDIR(entry->mode) && lister->in_place)
		entry->flags |= CS_ENTRY_PARTIAL;
	return sink->add_key(sink, transfer->path, entry);
}

static int end_transfer(struct transfer_queue *queue, struct transfer *transfer, bool whole)
{
	(void)queue, (void)whole;
	free(transfer);
	return 0;
}

/* Points out the mistakes that most often lie behind names which the source lacks. */
static void explain_absent(const struct lister *lister, const struct engine_result *result)
{
	if (!result->gave_up && lister->manifest && manifest_may_be_table(lister->manifest))
		report("the manifest was read as one path a line (a table needs a header with a 'path' column)");
	if (lister->archive && strpbrk(lister->archive, "*{"))
		report("a source cannot have wildcards (name the directory, and pass --unpack '*.tar')");
}

static int list_rows(struct lister *lister, struct engine_settings engine_settings,
		     uint64_t *absent_files)
{
	struct engine_result result;
	int rc;

	/*
	 * A name that the source lacks counts as a file that failed, and the listing goes on. Any
	 * other failure would leave the listing incomplete, so the engine gives up at the first.
	 */
	engine_settings.transfers = &lister->queue;
	engine_settings.describes = true;
	engine_settings.changes_are_failures = true;
	engine_settings.all_or_nothing = true;
	engine_settings.gives_up_early = true;
	rc = engine_run(&engine_settings, &result);
	*absent_files = result.failed;
	if (result.failed > 0)
		explain_absent(lister, &result);
	if (rc != 0)
		return rc;
	if (result.gave_up || (lister->archive && result.failed > 0))
		return -EIO;
	return 0;
}

int list_named(const struct list_input *in, struct sink *sink, uint64_t *absent_files)
{
	const struct cs_definition *definition = &in->request->definition;
	struct lister lister = {
		.queue = { .next = next_transfer, .put = put_description, .end = end_transfer },
		.sink = sink,
		.definition = definition,
		.source_name = in->source->source->name,
		.archive = in->source->archive,
		.manifest_path = cs_definition_get(definition, SOURCE_KEY_MANIFEST, NULL),
		.in_place = cs_is_in_place(in->source->address, fill_request_prefix(in->request)),
	};
	int rc = 0;

	if (lister.archive) {
		/* The archive is listed like the only row of a manifest. */
		lister.row.path = lister.archive;
		lister.has_row = true;
	} else {
		rc = check_manifest(&lister);
		if (rc == 0)
			rc = open_manifest(&lister);
	}
	if (rc == 0)
		rc = list_rows(&lister, in->engine_settings, absent_files);
	manifest_close(lister.manifest);
	return rc;
}
