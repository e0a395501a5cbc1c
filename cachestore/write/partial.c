/* Reads a whole table into a set of spans, and checks or trims a file by such a set. */
#include "cachestore/write/partial.h"

#include <unistd.h>

#include "cachestore/host/base/io.h"
#include "cachestore/host/runtime/miss_protocol.h"
#include "cachestore/write/large_writer.h"

#define RECORDS_PER_READ 256

int cs_spans_init(struct cs_spans *spans, uint64_t size)
{
	*spans = (struct cs_spans){ 0 };
	return cs_id_set_init(&spans->numbers, howmany(size, CS_SPAN_SIZE));
}

static int add_record(struct cs_spans *spans, const struct cs_table *table,
		      const struct cs_disk_span *record, uint64_t number)
{
	const uint64_t offset = number * CS_SPAN_SIZE;

	if (cs_table_judge(table, record, offset) < 0)
		return 0;
	if (record->seen == CS_SEEN_UNVERSIONED || (spans->seen && spans->seen != record->seen))
		return -EBADMSG;
	cs_id_set_assign(&spans->numbers, number, true);
	spans->bytes += cs_span_length(table->size, offset);
	spans->checksum += record->checksum;
	spans->seen = record->seen;
	return 0;
}

int cs_spans_load(struct cs_spans *spans, const struct cs_table *table)
{
	struct cs_disk_span records[RECORDS_PER_READ];
	const uint64_t total = spans->numbers.limit;
	int rc = 0;

	for (uint64_t first = 0; rc == 0 && first < total; first += RECORDS_PER_READ) {
		const size_t count = MIN(total - first, RECORDS_PER_READ);
		const uint64_t position = cs_table_position(first * CS_SPAN_SIZE);

		rc = cs_read_at(table->fd, records, count * sizeof(*records), position);
		for (size_t i = 0; rc == 0 && i < count; i++)
			rc = add_record(spans, table, &records[i], first + i);
	}
	return rc;
}

static bool is_intact(const struct cs_table *table, int fd, char *buffer, uint64_t offset)
{
	const size_t length = cs_span_length(table->size, offset);
	struct cs_disk_span record;

	return cs_table_get(table, offset, &record) == 0 &&
	       cs_table_read(table, &record, fd, buffer, length, offset) == 0;
}

int cs_spans_verify(const struct cs_spans *spans, const struct cs_table *table, int fd,
		    struct cs_stop stop)
{
	char *buffer = malloc(CS_SPAN_SIZE);
	int rc = buffer ? 0 : -ENOMEM;

	for (uint64_t number = 0; rc == 0 && number < spans->numbers.limit; number++) {
		if (!cs_id_set_has(&spans->numbers, number))
			continue;
		if (cs_stop_is_due(stop))
			rc = -EINTR;
		else if (!is_intact(table, fd, buffer, number * CS_SPAN_SIZE))
			rc = -EBADMSG;
	}
	free(buffer);
	return rc;
}

void cs_spans_punch_others(const struct cs_spans *spans, int fd, uint64_t size)
{
	const uint64_t total = howmany(size, CS_SPAN_SIZE);
	uint64_t first = 0;

	for (uint64_t end = 0; end <= total; end++) {
		if (end < total && !cs_id_set_has(&spans->numbers, end))
			continue;
		if (end > first)
			cs_large_punch(fd, first * CS_SPAN_SIZE, (end - first) * CS_SPAN_SIZE);
		first = end + 1;
	}
}

int cs_partial_open(struct cs_partial *out, const struct cs_dataset *dataset,
		    const struct cs_entry *entry)
{
	int rc;

	*out = (struct cs_partial){
		.fd = cs_large_open_partial(dataset, entry),
		.table = cs_table_of(dataset, entry),
	};
	if (out->fd < 0)
		return out->fd;
	rc = cs_table_open(&out->table, dataset, entry);
	if (rc == 0)
		rc = cs_spans_init(&out->spans, entry->size);
	if (rc == 0)
		rc = cs_spans_load(&out->spans, &out->table);
	if (rc == -ENOENT || rc == -EIO || (rc == 0 && out->spans.bytes == 0))
		return -EBADMSG;
	return rc;
}

void cs_partial_close(struct cs_partial *partial)
{
	if (partial->fd >= 0)
		close(partial->fd);
	partial->fd = -1;
	cs_table_close(&partial->table);
	cs_id_set_release(&partial->spans.numbers);
}
