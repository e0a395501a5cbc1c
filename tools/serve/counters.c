/* Keeps the server's counters, and prints them as the metrics named larder_serve_*. */
#include "tools/serve/counters.h"

#include <inttypes.h>

/* The sums are made first, so that a request with many chunks touches each shared counter once. */
void counters_add_files(struct counters *counters, const struct files *files)
{
	uint64_t chunks[WIRE_STATUS_COUNT] = { 0 };
	uint64_t bytes = 0;

	for (size_t i = 0; i < files->count; i++) {
		const struct files_chunk *chunk = &files->chunks[i];

		chunks[chunk->status]++;
		if (chunk->status == WIRE_SENT)
			bytes += chunk->want.length;
	}
	chunks[WIRE_SENT] -= files->relayed;

	for (int status = 0; status < WIRE_STATUS_COUNT; status++)
		counters->chunks[status] += chunks[status];
	counters->relayed_chunks += files->relayed;
	counters->sent_bytes += bytes;
}

static void print_head(FILE *stream, const char *name, const char *help)
{
	fprintf(stream, "# HELP larder_serve_%s_total %s\n# TYPE larder_serve_%s_total counter\n",
		name, help, name);
}

static void print_files(FILE *stream, const char *result, uint64_t count)
{
	fprintf(stream, "larder_serve_files_total{result=\"%s\"} %" PRIu64 "\n", result, count);
}

void counters_print(FILE *stream, const struct counters *counters)
{
	print_head(stream, "requests", "Requests, by the status of the reply.");
	for (int status = 0; status < COUNTERS_STATUS_LIMIT; status++) {
		const uint64_t count = counters->responses[status];

		/* 200 is printed even at 0, so that the metric is there from the start. */
		if (status == 200 || count > 0)
			fprintf(stream, "larder_serve_requests_total{code=\"%d\"} %" PRIu64 "\n",
				status, count);
	}

	print_head(stream, "files", "Files and ranges that were asked for, by what came of it.");
	print_files(stream, "cached", counters->chunks[WIRE_SENT]);
	print_files(stream, "changed", counters->chunks[WIRE_CHANGED]);
	print_files(stream, "uncached", counters->chunks[WIRE_UNCACHED]);
	print_files(stream, "failed", counters->chunks[WIRE_FAILED]);
	print_files(stream, "relayed", counters->relayed_chunks);

	print_head(stream, "sent_bytes", "Bytes of files that were sent.");
	fprintf(stream, "larder_serve_sent_bytes_total %" PRIu64 "\n", counters->sent_bytes);
}
