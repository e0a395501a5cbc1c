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
		NEXT_NAME,
		NEXT_NOTHING
	} next;
	struct cs_scan scan;
	int scanning; /* the scan's latest result */
	uint64_t hash;
	size_t length, sent; /* of the record */
	char record[sizeof(struct wire_entry) + 2 * PATH_MAX];
};

static void seal(struct entries *entries, const char *end)
{
	entries->length = end - entries->record;
	entries->sent = 0;
	entries->hash = cs_hash(entries->record, entries->length, entries->hash);
}

static void write_entry(struct entries *entries, const struct cs_entry *entry, const char *path)
{
	const struct wire_entry head = {
		.size = entry->size,
		.version = cs_entry_version(entry, entries->exported->identity),
		.mtime_sec = entry->mtime.tv_sec,
		.mtime_nsec = entry->mtime.tv_nsec,
		.mode = entry->mode,
		.flags = entry->flags & CS_ENTRY_REFUSED ? WIRE_REFUSED : 0,
		.path_length = strlen(path),
		.target_length = entry->target_length,
	};
	char *at = mempcpy(mempcpy(entries->record, &head, sizeof(head)), path, head.path_length);

	seal(entries, mempcpy(at, entry->target ?: "", entry->target_length));
}

/* The index is checked last, when it is in memory, so that a client does not wait in silence. */
static int write_end(struct entries *entries)
{
	const struct wire_entry end = { .version = entries->hash };

	entries->next = NEXT_NOTHING;
	seal(entries, mempcpy(entries->record, &end, sizeof(end)));
	return cs_index_verify(&entries->exported->index);
}

static int write_next(struct entries *entries)
{
	const struct cs_index *index = &entries->exported->index;
	char path[PATH_MAX];
	int rc;

	if (entries->next == NEXT_ROOT) {
		write_entry(entries, &index->root, "");
		entries->next = NEXT_NAME;
		entries->scanning = cs_scan_all(&entries->scan, index);
		return 0;
	}
	if (entries->scanning <= 0)
		return entries->scanning ?: write_end(entries);
	rc = cs_scan_path(&entries->scan, path);
	if (rc == 0) {
		write_entry(entries, &entries->scan.entry, path);
		entries->scanning = cs_scan_next(&entries->scan);
	}
	return rc;
}

ssize_t entries_read(struct entries *entries, char *out, size_t room)
{
	size_t given = 0;

	while (given < room && (entries->sent < entries->length || entries->next != NEXT_NOTHING)) {
		size_t count;

		if (entries->sent == entries->length && write_next(entries) < 0)
			return -EBADMSG;
		count = MIN(entries->length - entries->sent, room - given);
		memcpy(out + given, entries->record + entries->sent, count);
		entries->sent += count;
		given += count;
	}
	return (ssize_t)given;
}

struct entries *entries_open(struct exported *exported)
{
	struct entries *entries = calloc(1, sizeof(*entries));

	if (!entries) {
		export_close(exported);
		return NULL;
	}
	entries->exported = exported;
	seal(entries, mempcpy(entries->record, &WIRE_HEAD(0), sizeof(struct wire_head)));
	return entries;
}

void entries_close(struct entries *entries)
{
	export_close(entries->exported);
	free(entries);
}
