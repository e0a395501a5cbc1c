/*
 * Encodes a listing one record at a time, so that its memory does not depend on the dataset's size.
 * The records are the head, the root, each name in the index, and the end.
 */
#include "tools/serve/entries.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/read/index_query.h"
#include "tools/cluster/wire.h"

struct entries {
	struct exported *exported;
	enum {
		NEXT_ROOT,
		NEXT_NAME, /* or the end, if the scan has no more names */
		NEXT_NOTHING
	} next;
	struct cs_scan scan;
	int scan_rc;   /* 1 if the scan has a name, 0 at its end, or an error */
	uint64_t hash; /* of all records so far */

	/* The current record, and how much of it has been read. */
	size_t length, sent;
	char record[sizeof(struct wire_entry) + 2 * PATH_MAX];
};

/* Makes the bytes up to `end` the current record. */
static void finish_record(struct entries *entries, const char *end)
{
	entries->length = end - entries->record;
	entries->sent = 0;
	entries->hash = cs_hash(entries->record, entries->length, entries->hash);
}

static uint16_t flags_of(const struct cs_entry *entry)
{
	uint16_t flags = 0;

	if (entry->flags & CS_ENTRY_REFUSED)
		flags |= WIRE_REFUSED;
	if (S_ISREG(entry->mode) && !wire_may_split(entry))
		flags |= WIRE_UNVERSIONED;
	return flags;
}

static void encode_entry(struct entries *entries, const struct cs_entry *entry, const char *path)
{
	const struct wire_entry head = {
		.size = entry->size,
		.version = cs_entry_version(entry, entries->exported->source_identity),
		.mtime_sec = entry->mtime.tv_sec,
		.mtime_nsec = entry->mtime.tv_nsec,
		.mode = entry->mode,
		.flags = flags_of(entry),
		.path_length = strlen(path),
		.target_length = entry->target_length,
	};
	char *end = mempcpy(entries->record, &head, sizeof(head));

	end = mempcpy(end, path, head.path_length);
	if (entry->target_length > 0)
		end = mempcpy(end, entry->target, entry->target_length);
	finish_record(entries, end);
}

/* The index is verified last, when it is in memory, so that the client never waits in silence. */
static int encode_end(struct entries *entries)
{
	const struct wire_entry last = { .version = entries->hash };
	const char *end = mempcpy(entries->record, &last, sizeof(last));

	finish_record(entries, end);
	entries->next = NEXT_NOTHING;
	return cs_index_verify(&entries->exported->index);
}

static int encode_next_record(struct entries *entries)
{
	const struct cs_index *index = &entries->exported->index;
	char path[PATH_MAX];
	int rc;

	if (entries->next == NEXT_ROOT) {
		encode_entry(entries, &index->root, "");
		entries->next = NEXT_NAME;
		entries->scan_rc = cs_scan_all(&entries->scan, index);
		return 0;
	}
	if (entries->scan_rc < 0)
		return entries->scan_rc;
	if (entries->scan_rc == 0)
		return encode_end(entries);
	rc = cs_scan_path(&entries->scan, path);
	if (rc != 0)
		return rc;
	encode_entry(entries, &entries->scan.entry, path);
	entries->scan_rc = cs_scan_next(&entries->scan);
	return 0;
}

ssize_t entries_read(struct entries *entries, char *out, size_t size)
{
	size_t copied = 0;

	while (copied < size) {
		size_t count;

		if (entries->sent == entries->length) {
			if (entries->next == NEXT_NOTHING)
				break;
			if (encode_next_record(entries) < 0)
				return -EBADMSG;
		}
		count = MIN(entries->length - entries->sent, size - copied);
		memcpy(out + copied, entries->record + entries->sent, count);
		entries->sent += count;
		copied += count;
	}
	return (ssize_t)copied;
}

struct entries *entries_open(struct exported *exported)
{
	struct entries *entries = calloc(1, sizeof(*entries));
	const char *end;

	if (!entries) {
		export_close(exported);
		return NULL;
	}
	entries->exported = exported;
	entries->next = NEXT_ROOT;
	end = mempcpy(entries->record, &WIRE_HEAD(0), sizeof(struct wire_head));
	finish_record(entries, end);
	return entries;
}

void entries_close(struct entries *entries)
{
	export_close(entries->exported);
	free(entries);
}
