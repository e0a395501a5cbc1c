#include "tools/prefetch/read_order.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/read/index_query.h"
#include "cachestore/read/resolve.h"
#include "cachestore/write/pack_writer.h"
#include "cachestore/write/slot_update.h"
#include "tools/manifest/manifest.h"
#include "tools/util/array.h"
#include "tools/util/path.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

#define COPY_BYTES_MAX (UINT64_C(16) << 30)

/* Calls `visit`, which may be NULL, for each path until it fails. Returns how many there were. */
static int64_t each_path(const struct read_order_file *file,
			 int (*visit)(const struct manifest_row *row, void *arg), void *arg)
{
	struct manifest *manifest = NULL;
	struct manifest_row row;
	int fd = lseek(file->fd, 0, SEEK_SET) < 0 ? -1 : fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
	int read = 0, rc = fd < 0 ? -errno : manifest_open(&manifest, fd, NULL);
	int64_t count = 0;

	while (rc == 0 && (read = manifest_next(manifest, &row)) > 0)
		rc = ++count > READ_ORDER_LINES_MAX ? -EFBIG : visit ? visit(&row, arg) : 0;
	if (read < 0)
		report("cannot read the order '%s': %s", file->name, manifest_error(manifest));
	report_failed(rc, "read the order", file->name);
	manifest_close(manifest);
	return read < 0 ? read : rc ?: count;
}

/* It is read more than once, so what comes from a pipe is kept in `copy`. */
static int digest(struct read_order_file *file, int copy)
{
	char block[1 << 16];
	uint64_t total = 0;
	size_t filled = 0;
	ssize_t n;

	do {
		n = read(file->fd, block + filled, sizeof(block) - filled);
		if (n < 0)
			return -errno;
		filled += n;
		if (n > 0 && filled < sizeof(block))
			continue;
		file->hash = cs_hash(block, filled, file->hash);
		if (copy >= 0 && ((total += filled) > COPY_BYTES_MAX ||
				  write(copy, block, filled) != (ssize_t)filled))
			return -EFBIG;
		filled = 0;
	} while (n > 0);
	return 0;
}

static int take_in(struct read_order_file *file)
{
	struct stat st;
	int copy, rc;

	if (fstat(file->fd, &st) != 0)
		return -errno;
	/* A script may have read the start of stdin for itself. */
	if (S_ISREG(st.st_mode) && lseek(file->fd, 0, SEEK_CUR) == 0)
		return digest(file, -1);
	copy = memfd_create("order", MFD_CLOEXEC);
	if (copy < 0)
		return -errno;
	rc = digest(file, copy);
	close(file->fd);
	file->fd = copy;
	return rc;
}

bool read_order_file_open(struct read_order_file *file, const char *name, const char *prefix)
{
	int64_t count;

	*file = (struct read_order_file){ name, prefix };
	file->fd = strcmp(name, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
					  : open(name, O_RDONLY | O_CLOEXEC);
	if (report_failed(file->fd < 0 ? -errno : take_in(file), "read the order", name))
		return false;
	count = each_path(file, NULL, NULL);
	if (count == 0)
		report("the order '%s' is empty (give one path a line)", name);
	return count > 0;
}

void read_order_file_close(struct read_order_file *file)
{
	if (file->name && file->fd >= 0)
		close(file->fd);
}

struct loading {
	struct read_order *list;
	const char *prefix;
	uint64_t unknown, first_line;
	char first_path[PATH_MAX];
	/* The latest directory that led into the dataset through a link, and where it led. */
	char alias[PATH_MAX], aliased[PATH_MAX];
};

/* It stops at the dataset's edge, since the source may be slow and the index knows the rest. */
static bool learn_alias(struct loading *loading, const char *path)
{
	char dir[PATH_MAX], resolved[PATH_MAX];

	for (const char *end = path; (end = strchr(end + 1, '/'));) {
		snprintf(dir, sizeof(dir), "%.*s", (int)(end - path), path);
		if (path_canonical(resolved, dir) < 0)
			return false;
		if (cs_path_within(resolved, loading->prefix)) {
			stpcpy(loading->alias, dir);
			stpcpy(loading->aliased, resolved);
			return true;
		}
	}
	return false;
}

/*
 * The prefix is stored resolved, but a job may know it by another name. This replaces a path that
 * lies outside the prefix with the one in the dataset that it leads to. False if there is none.
 */
static bool apply_alias(struct loading *loading, char path[PATH_MAX])
{
	const bool is_known = *loading->alias && cs_path_within(path, loading->alias);
	char resolved[PATH_MAX];

	if (!is_known && !learn_alias(loading, path))
		return false;
	if (snprintf(resolved, sizeof(resolved), "%s%s", loading->aliased,
		     path + strlen(loading->alias)) >= PATH_MAX)
		return false;
	stpcpy(path, resolved);
	return true;
}

static bool find_file(struct loading *loading, const char *given, struct cs_entry *entry,
		      uint64_t *position)
{
	struct cs_resolver resolver = {
		.index = loading->list->index,
		.prefix = loading->prefix,
		.group = CS_NO_GROUP,
	};
	char path[PATH_MAX];
	int rc = path_follow_text(path, loading->prefix, given);

	if (rc == 0)
		rc = cs_resolve(&resolver, path);
	/* An alias leads into the dataset, so only a link can lead out again, and those are
	 * counted. */
	while (rc == -EXDEV && apply_alias(loading, path))
		rc = cs_resolve(&resolver, path);
	*entry = resolver.entry;
	*position = resolver.position;
	return rc == 0 && S_ISREG(entry->mode);
}

static int add_path(const struct manifest_row *row, void *arg)
{
	struct loading *loading = arg;
	struct read_order *list = loading->list;
	struct cs_entry entry;
	uint64_t position;

	if (!find_file(loading, row->path, &entry, &position)) {
		if (loading->unknown++ == 0) {
			loading->first_line = row->line;
			snprintf(loading->first_path, sizeof(loading->first_path), "%s", row->path);
		}
		return 0;
	}
	if (entry.size == 0)
		return 0;
	list->files += !cs_id_set_has(&list->listed, entry.id);
	cs_id_set_assign(&list->listed, entry.id, true);
	return array_append(list->positions, list->count, position) ? 0 : -ENOMEM;
}

bool read_order_load(struct read_order *list, const struct read_order_file *file,
		     const struct cs_index *index)
{
	struct loading loading = { list, file->prefix };
	int64_t lines;

	*list = (struct read_order){ index };
	if (report_failed(cs_id_set_init(&list->listed, index->next_id), "read the order",
			  file->name))
		return false;
	lines = each_path(file, add_path, &loading);
	if (lines < 0)
		return false;
	if (loading.unknown == (uint64_t)lines)
		report("the order '%s' names no file of '%s': line %" PRIu64
		       " is '%s' (give one path a line, absolute or relative to the prefix)",
		       file->name, file->prefix, loading.first_line, loading.first_path);
	else if (loading.unknown > 0)
		report("ignoring %s of the order '%s' that '%s' has no file for; the first is '%s', in line %" PRIu64,
		       text_count(loading.unknown, "path").text, file->name, file->prefix,
		       loading.first_path, loading.first_line);
	return loading.unknown < (uint64_t)lines;
}

void read_order_release(struct read_order *list)
{
	free(list->positions);
	cs_id_set_release(&list->listed);
}

/* It was found there, in an index that never changes. A further hard link stands for the first. */
struct cs_entry read_order_entry(const struct read_order *list, size_t place)
{
	struct cs_entry entry = { 0 };

	cs_index_at(list->index, list->positions[place], &entry, NULL);
	entry.flags &= ~CS_ENTRY_ALIAS;
	return entry;
}

bool read_order_can_fetch(const struct cs_slots *slots, const struct cs_entry *entry)
{
	return !(entry->locator & CS_LOCATOR_SEQUENTIAL) && cs_slots_is_uncached(slots, entry);
}

uint64_t read_order_missing(const struct read_order *list, const struct cs_slots *slots)
{
	struct cs_scan scan;
	uint64_t cost = 0;

	/* By the index, since the list may have a file twice. */
	for (int rc = cs_scan_all(&scan, list->index); rc > 0; rc = cs_scan_next(&scan))
		if (cs_id_set_has(&list->listed, scan.entry.id) &&
		    read_order_can_fetch(slots, &scan.entry))
			cost += cs_file_cost(scan.entry.size);
	return cost;
}
