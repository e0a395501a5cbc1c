/* Reads and overwrites the scrub's cursor. A cache that one scrub covers whole never has one. */
#include "cachestore/write/scrub_cursor.h"

#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"

static int open_cursor(const struct cs_dataset *dataset, int flags)
{
	char path[CS_PATH_MAX];

	return cs_open(cs_path(path, "%s/" CS_FILE_SCRUB_CURSOR, dataset->dir), flags);
}

void cs_scrub_cursor_read(struct cs_disk_scrub_cursor *out, const struct cs_dataset *dataset)
{
	const int fd = open_cursor(dataset, O_RDONLY);
	bool is_valid = false;

	*out = (struct cs_disk_scrub_cursor){ 0 };
	if (fd >= 0) {
		is_valid = pread(fd, out, sizeof(*out) - 1, 0) > 0 &&
			   cs_header_check(&out->header, CS_MAGIC_SCRUB_CURSOR, dataset->uuid) == 0;
		close(fd);
	}
	if (is_valid)
		return;
	*out = (struct cs_disk_scrub_cursor){
		.header = cs_header_make(CS_MAGIC_SCRUB_CURSOR, dataset->uuid),
	};
}

void cs_scrub_cursor_write(const struct cs_disk_scrub_cursor *cursor,
			   const struct cs_dataset *dataset)
{
	const size_t length =
		offsetof(struct cs_disk_scrub_cursor, path) + strlen(cursor->path) + 1;
	struct cs_disk_scrub_cursor stored;
	int fd;

	cs_scrub_cursor_read(&stored, dataset);
	if (memcmp(&stored, cursor, length) == 0)
		return;
	fd = open_cursor(dataset, O_WRONLY | O_CREAT);
	if (fd < 0)
		return;
	cs_write_at(fd, cursor, length, 0);
	close(fd);
}
