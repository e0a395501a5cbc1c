/* Reads and removes a user's reports of damage. Any bytes are valid, since they are only hints. */
#include "cachestore/runtime/damage_reports.h"

#include <fcntl.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"
#include "cachestore/host/runtime/damage.h"

/* `path` may be NULL. */
static bool take_file(struct cs_id_set *ids, const char *path)
{
	uint64_t reported[CS_DAMAGE_BUCKETS * CS_DAMAGE_BUCKET_IDS];
	const int fd = path ? cs_open(path, O_RDONLY) : -ENOENT;
	bool has_added = false;
	ssize_t length;

	if (fd < 0)
		return false;
	/* The name goes first, so that a report which comes later makes a new file. */
	unlink(path);
	length = pread(fd, reported, sizeof(reported), 0);
	close(fd);
	for (ssize_t i = 0; i < length / (ssize_t)sizeof(*reported); i++)
		if (reported[i] != 0 && cs_id_set_assign(ids, reported[i], true))
			has_added = true;
	return has_added;
}

bool cs_damage_reports_take(struct cs_id_set *ids, const struct cs_dataset *dataset)
{
	char path[CS_PATH_MAX];
	const bool in_cache = take_file(ids, cs_damage_path(path, dataset));
	const bool in_fallback = take_file(ids, cs_damage_fallback_path(path, dataset));

	return in_cache || in_fallback;
}
