/* Takes each input as a manifest, and checks that each row is one that a dataset can have. */
#include "tools/manifest/manifest.h"

#include "cachestore/host/read/entry.h"
#include "tests/fuzz/fuzz.h"
#include "tools/util/path.h"

static void check_row(const struct manifest_row *row)
{
	assert(*row->path && !path_problem(row->path));
	assert(row->size <= INT64_MAX);
	assert(row->mtime.tv_nsec >= 0 && row->mtime.tv_nsec < 1000000000);
	assert(strlen(row->etag) <= CS_TAG_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct manifest *manifest;
	struct manifest_row row;
	int rc = manifest_open(&manifest, fuzz_file(data, size), "http://h/d");

	assert(rc == 0);
	for (uint64_t line = 0; (rc = manifest_next(manifest, &row)) > 0; line = row.line) {
		assert(row.line > line);
		check_row(&row);
	}
	assert(rc == 0 || strncmp(manifest_error(manifest), "line ", strlen("line ")) == 0);
	manifest_close(manifest);
	return 0;
}
