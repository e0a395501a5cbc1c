/* Copies the spans of a partial file that pass their check, and leaves the rest to be fetched. */
#include "tools/agent/reuse.h"

#include <stdlib.h>

#include "cachestore/host/read/digest_tag.h"
#include "cachestore/write/partial.h"

static bool copy_span(struct chunk *chunk, const struct cs_partial *partial, char *buffer,
		      uint64_t offset)
{
	const size_t length = cs_span_length(chunk->length, offset);
	struct cs_disk_span record;

	return cs_table_get(&partial->table, offset, &record) == 0 &&
	       record.seen == CS_SEEN_LISTED &&
	       cs_table_read(&partial->table, &record, partial->fd, buffer, length, offset) == 0 &&
	       chunk_write(chunk, buffer, length, offset) == 0;
}

/* Returns whether any span is left. Without memory, all are. */
static bool copy_spans(struct chunk *chunk, const struct cs_partial *partial)
{
	const uint64_t count = howmany(chunk->length, CS_SPAN_SIZE);
	char *buffer = malloc(CS_SPAN_SIZE);
	bool is_any_left = false;

	if (!buffer || cs_id_set_init(&chunk->spans, count) < 0) {
		free(buffer);
		return true;
	}
	for (uint64_t number = 0; number < count && !chunk->transfer.error; number++) {
		if (copy_span(chunk, partial, buffer, number * CS_SPAN_SIZE))
			continue;
		cs_id_set_assign(&chunk->spans, number, true);
		is_any_left = true;
	}
	free(buffer);
	chunk->transfer.spans = &chunk->spans;
	chunk->transfer.seen = CS_SEEN_LISTED;
	return is_any_left;
}

/* Spans of any version but the listed one may be outdated, and would then fail every copy. */
bool reuse_stored_spans(struct chunk *chunk, const struct cs_dataset *dataset)
{
	const struct cs_entry *file = &chunk->source_file.file;
	struct cs_partial partial;
	bool is_any_left = true;

	if (cs_entry_has_digest(file) || (file->flags & CS_ENTRY_UNVERSIONED))
		return true;
	if (cs_partial_open(&partial, dataset, &chunk->entry) == 0 &&
	    partial.spans.seen == CS_SEEN_LISTED)
		is_any_left = copy_spans(chunk, &partial);
	cs_partial_close(&partial);
	return is_any_left && !chunk->transfer.error;
}
