#include "cachestore/host/read/entry.h"
#include "tests/fuzz/fuzz.h"
#include "tools/source/s3/s3_page.h"

static void check_object(const struct s3_object *object)
{
	assert(strlen(object->key) <= object->key_length && !object->key[object->key_length]);
	assert(!object->etag || strlen(object->etag) <= CS_TAG_MAX);
	assert(object->size <= INT64_MAX);
	assert(object->mtime.tv_nsec >= 0 && object->mtime.tv_nsec < 1000000000);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct s3_page page;

	if (s3_page_parse(&page, (const char *)data, size) == 0)
		for (size_t i = 0; i < page.count; i++)
			check_object(&page.objects[i]);
	s3_page_release(&page);
	return 0;
}
