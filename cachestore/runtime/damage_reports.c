/* Reads and removes a user's reports of damage. Any bytes are valid, since they are only hints. */
#include "cachestore/runtime/damage_reports.h"

#include <fcntl.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"
#include "cachestore/host/runtime/damage.h"

#define IDS_PER_FILE (CS_DAMAGE_BUCKETS * CS_DAMAGE_BUCKET_IDS)

/* The ids in a user's two files: the one in the cache, and the one in the fallback directory. */
struct reports {
	uint64_t ids[2 * IDS_PER_FILE];
	size_t count;
};

/* `path` may be NULL. */
static void add_file(struct reports *reports, const char *path, bool removes)
{
	uint64_t *stored = reports->ids + reports->count;
	const int fd = path ? cs_open(path, O_RDONLY) : -ENOENT;
	ssize_t length;

	if (fd < 0)
		return;
	/* The name goes first, so that a report which comes later makes a new file. */
	if (removes)
		unlink(path);
	length = pread(fd, stored, IDS_PER_FILE * sizeof(*stored), 0);
	close(fd);
	for (ssize_t i = 0; i < length / (ssize_t)sizeof(*stored); i++)
		if (stored[i] != 0)
			reports->ids[reports->count++] = stored[i];
}

static void read_reports(struct reports *out, const struct cs_dataset *dataset, bool removes)
{
	char path[CS_PATH_MAX];

	out->count = 0;
	add_file(out, cs_damage_path(path, dataset), removes);
	add_file(out, cs_damage_fallback_path(path, dataset), removes);
}

bool cs_damage_reports_take(struct cs_id_set *ids, const struct cs_dataset *dataset)
{
	struct reports reports;
	bool has_added = false;

	read_reports(&reports, dataset, true);
	for (size_t i = 0; i < reports.count; i++)
		if (cs_id_set_assign(ids, reports.ids[i], true))
			has_added = true;
	return has_added;
}

uint64_t cs_damage_reports_count(const struct cs_dataset *dataset)
{
	struct reports reports;

	read_reports(&reports, dataset, false);
	return reports.count;
}

bool cs_damage_reports_have_index(const struct cs_dataset *dataset, const struct cs_index *index)
{
	struct reports reports;

	read_reports(&reports, dataset, false);
	for (size_t i = 0; i < reports.count; i++)
		if (reports.ids[i] == cs_damage_index_id(index))
			return true;
	return false;
}
