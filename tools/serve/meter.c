#include "tools/serve/meter.h"

#include <inttypes.h>

void meter_count_files(struct meter *meter, const struct files *files)
{
	uint64_t pieces[WIRE_STATUS_COUNT] = { 0 }, bytes = 0;

	for (size_t i = 0; i < files->count; i++) {
		pieces[files->pieces[i].status]++;
		bytes += files->pieces[i].status == WIRE_SENT ? files->pieces[i].want.length : 0;
	}
	pieces[WIRE_SENT] -= files->relayed;
	for (int status = 0; status < WIRE_STATUS_COUNT; status++)
		meter->pieces[status] += pieces[status];
	meter->relayed += files->relayed;
	meter->bytes += bytes;
}

static void print_head(FILE *stream, const char *name, const char *help)
{
	fprintf(stream, "# HELP larder_serve_%s_total %s\n# TYPE larder_serve_%s_total counter\n",
		name, help, name);
}

void meter_print(FILE *stream, const struct meter *meter)
{
	static const char *const results[] = { "cached", "changed", "uncached", "failed",
					       "relayed" };

	print_head(stream, "requests", "Requests, by the status of the reply.");
	for (int status = 0; status < METER_STATUS_LIMIT; status++)
		if (status == 200 || meter->replies[status] > 0)
			fprintf(stream, "larder_serve_requests_total{code=\"%d\"} %" PRIu64 "\n",
				status, meter->replies[status]);
	print_head(stream, "files", "Files and ranges that were asked for, by what came of it.");
	for (int i = 0; i <= WIRE_STATUS_COUNT; i++)
		fprintf(stream, "larder_serve_files_total{result=\"%s\"} %" PRIu64 "\n", results[i],
			i < WIRE_STATUS_COUNT ? meter->pieces[i] : meter->relayed);
	print_head(stream, "sent_bytes", "Bytes of files that were sent.");
	fprintf(stream, "larder_serve_sent_bytes_total %" PRIu64 "\n", meter->bytes);
}
