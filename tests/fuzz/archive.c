/* Walks each input as a fill does: once for the names, and once for the bytes. */
#include "tests/fuzz/fuzz.h"
#include "tools/archive/extract.h"
#include "tools/util/path.h"

static int add_member(struct sink *sink, const char *path, const struct cs_entry *entry)
{
	(void)sink;
	assert(strncmp(path, "shard", strlen("shard")) == 0 && !path_problem(path));
	assert(entry->locator != 0 && entry->target_length < PATH_MAX);
	assert(entry->mtime.tv_nsec >= 0 && entry->mtime.tv_nsec < 1000000000);
	return 0;
}

static void skip(struct sink *sink, const char *path, const char *reason)
{
	(void)sink, (void)path;
	assert(*reason);
}

static int offer(struct extract *extract, uint64_t locator)
{
	char start[4096];
	const int rc = extract_read(extract, start, sizeof(start), true);

	assert(locator != 0 && (rc == 0 || *extract->why));
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct cs_definition rules;
	const struct cs_shard shard = { .id = 1, .path = "shard.tar", .file.size = size };
	struct sink sink = { .add_member = add_member, .skip = skip };
	struct extract extract = {
		.rules = &rules,
		.shard = &shard,
		.fd = fuzz_file(data, size),
		.sink = &sink,
	};

	if (rules.length == 0)
		cs_definition_add(&rules, CS_KEY_UNPACK, "in.*");
	if (extract_walk(&extract) == 0) {
		extract.sink = NULL;
		extract.offer = offer;
		extract_walk(&extract);
	} else {
		assert(*extract.why);
	}
	close(extract.fd);
	return 0;
}
