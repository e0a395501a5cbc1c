#include "tests/fuzz/fuzz.h"
#include "tools/serve/files.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t reply_length = sizeof(struct wire_head);
	struct files files;

	if (files_parse(&files, (const char *)data, size) == 0) {
		for (size_t i = 0; i < files.count; i++) {
			const struct files_piece *piece = &files.pieces[i];

			assert(strlen(piece->path) == piece->want.path_length);
			assert(piece->want.length > 0 && piece->want.length <= WIRE_PIECE_MAX);
			reply_length += sizeof(struct wire_piece) + piece->want.length;
		}
		assert(files.count <= WIRE_WANTS_MAX && files.reply_length == reply_length);
	}
	files_release(&files);
	return 0;
}
