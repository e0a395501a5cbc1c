#include "tools/serve/counters.h"

#include <inttypes.h>

void counters_add_files(struct counters *counters, const struct files *files)
{
	uint64_t chunks[WIRE_STATUS_COUNT] = { 0 }, bytes = 0;

	for (size_t i = 0; i < files->count; i++) {
		chunks[files->chunks[i].status]++;
		bytes += files->chunks[i].status == WIRE_SENT ? files->chunks[i].want.length : 0;
	}
	chunks[WIRE_SENT] -= files->relayed;
	for (int status = 0; status < WIRE_STATUS_COUNT; status++)
		counters->chunks[status] += chunks[status];
	counters->relayed += files->relayed;
	counters->bytes += bytes;
}

static void print_head(FILE *stream, const char *name, const char *help)
{
	fprintf(stream, "# HELP larder_serve_%s_total %s\n# TYPE larder_serve_%s_total counter\n",
		name, help, name);
}

void counters_print(FILE *stream, const struct counters *counters)
{
	static const char *const results[] = { "cached", "changed", "uncached", "failed",
					       "relayed" };

	print_head(stream, "requests", "Requests, by the status of the reply.");
	for (int status = 0; status < COUNTERS_STATUS_LIMIT; status++)
		if (status == 200 || counters->replies[status] > 0)
			fprintf(stream, "larder_serve_requests_total{code=\"%d\"} %" PRIu64 "\n",
				status, counters->replies[status]);
	print_head(stream, "files", "Files and ranges that were asked for, by what came of it.");
	for (int i = 0; i <= WIRE_STATUS_COUNT; i++)
		fprintf(stream, "larder_serve_files_total{result=\"%s\"} %" PRIu64 "\n", results[i],
			i < WIRE_STATUS_COUNT ? counters->chunks[i] : counters->relayed);
	print_head(stream, "sent_bytes", "Bytes of files that were sent.");
	fprintf(stream, "larder_serve_sent_bytes_total %" PRIu64 "\n", counters->bytes);
}
