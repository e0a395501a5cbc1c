#include "tests/fuzz/fuzz.h"
#include "tools/serve/files.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t response_length = sizeof(struct wire_head);
	struct files files;

	if (files_parse(&files, (const char *)data, size) == 0) {
		for (size_t i = 0; i < files.count; i++) {
			const struct files_chunk *chunk = &files.chunks[i];

			assert(strlen(chunk->path) == chunk->want.path_length);
			assert(chunk->want.length > 0 && chunk->want.length <= WIRE_CHUNK_MAX);
			response_length += sizeof(struct wire_chunk) + chunk->want.length;
		}
		assert(files.count <= WIRE_WANTS_MAX && files.response_length == response_length);
	}
	files_release(&files);
	return 0;
}
