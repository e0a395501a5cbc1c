/* Reads a file of paths, in the format of a manifest, and finds each path's entry in the index. */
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
#include "tools/manifest/manifest.h"
#include "tools/util/array.h"
#include "tools/util/path.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

/* An order from a pipe is copied into memory, up to this size. */
#define COPY_BYTES_MAX (UINT64_C(16) << 30)
#define BLOCK_BYTES (64 << 10)

/* Starts to read the file from its beginning. */
static int open_rows(struct manifest **out, const struct read_order_file *file)
{
	int fd;

	if (lseek(file->fd, 0, SEEK_SET) < 0)
		return -errno;
	fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	return manifest_open(out, fd, NULL);
}

/* Calls `visit`, unless that is NULL, for each path. Returns how many there were, or an error. */
static int64_t each_path(const struct read_order_file *file,
			 int (*visit)(const struct manifest_row *row, void *arg), void *arg)
{
	struct manifest *manifest = NULL;
	struct manifest_row row;
	int64_t count = 0;
	int rc = open_rows(&manifest, file);
	int read_rc = 0;

	while (rc == 0) {
		read_rc = manifest_next(manifest, &row);
		if (read_rc <= 0)
			break;
		count++;
		if (count > READ_ORDER_LINES_MAX)
			rc = -EFBIG;
		else if (visit)
			rc = visit(&row, arg);
	}
	report_failed(rc, "read the order", file->name);
	if (read_rc < 0) {
		report("cannot read the order '%s': %s", file->name, manifest_error(manifest));
		rc = read_rc;
	}
	manifest_close(manifest);
	return rc < 0 ? rc : count;
}

/* Fills the block, unless the file ends first. Returns the bytes that were read, or an error. */
static ssize_t read_block(int fd, char block[BLOCK_BYTES])
{
	ssize_t filled = 0;

	while (filled < BLOCK_BYTES) {
		const ssize_t n = read(fd, block + filled, BLOCK_BYTES - filled);

		if (n < 0)
			return -errno;
		if (n == 0)
			break;
		filled += n;
	}
	return filled;
}

/*
 * Hashes the rest of the file, and copies it to `copy_fd` unless that is negative. It goes by whole
 * blocks, so that the hash does not depend on how a pipe divides the data.
 */
static int hash_and_copy(struct read_order_file *file, int copy_fd)
{
	char block[BLOCK_BYTES];
	uint64_t total = 0;
	ssize_t length;

	do {
		length = read_block(file->fd, block);
		if (length < 0)
			return (int)length;
		file->hash = cs_hash(block, length, file->hash);
		total += length;
		if (copy_fd < 0)
			continue;
		if (total > COPY_BYTES_MAX || write(copy_fd, block, length) != length)
			return -EFBIG;
	} while (length == BLOCK_BYTES);
	return 0;
}

/* Opens and hashes the file. It is read more than once, so a pipe is replaced with a copy. */
static int open_seekable(struct read_order_file *file)
{
	struct stat st;
	int copy_fd, rc;

	if (strcmp(file->name, "-") == 0)
		file->fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	else
		file->fd = open(file->name, O_RDONLY | O_CLOEXEC);
	if (file->fd < 0 || fstat(file->fd, &st) != 0)
		return -errno;
	/* A script may have read the start of stdin for itself, and then only the rest counts. */
	if (S_ISREG(st.st_mode) && lseek(file->fd, 0, SEEK_CUR) == 0)
		return hash_and_copy(file, -1);
	copy_fd = memfd_create("order", MFD_CLOEXEC);
	if (copy_fd < 0)
		return -errno;
	rc = hash_and_copy(file, copy_fd);
	close(file->fd);
	file->fd = copy_fd;
	return rc;
}

bool read_order_file_open(struct read_order_file *file, const char *name, const char *prefix)
{
	int64_t count;

	*file = (struct read_order_file){ .name = name, .prefix = prefix };
	if (report_failed(open_seekable(file), "read the order", name))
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

struct loader {
	struct read_order *order;
	const char *prefix;
	/* The number of paths that name no file of the dataset, and the first of them. */
	uint64_t unknown;
	uint64_t first_line;
	char first_path[PATH_MAX];
	/* The latest directory that led into the dataset through a link, and where it led. */
	char alias[PATH_MAX], alias_target[PATH_MAX];
};

/*
 * Resolves the directories of a path, from the top, until one lies in the dataset. It goes no
 * further, since the source may be slow and the index knows the rest.
 */
static bool learn_alias(struct loader *loader, const char *path)
{
	char dir[PATH_MAX], resolved[PATH_MAX];

	for (const char *end = strchr(path + 1, '/'); end; end = strchr(end + 1, '/')) {
		snprintf(dir, sizeof(dir), "%.*s", (int)(end - path), path);
		if (path_canonical(resolved, dir) < 0)
			return false;
		if (cs_path_within(resolved, loader->prefix)) {
			stpcpy(loader->alias, dir);
			stpcpy(loader->alias_target, resolved);
			return true;
		}
	}
	return false;
}

/*
 * The prefix is stored resolved, but a job may know it by another name. This replaces a path that
 * lies outside the prefix with the one in the dataset that it leads to. Returns false if there is
 * none.
 */
static bool apply_alias(struct loader *loader, char path[PATH_MAX])
{
	const bool is_known = *loader->alias && cs_path_within(path, loader->alias);
	char resolved[PATH_MAX];
	int length;

	if (!is_known && !learn_alias(loader, path))
		return false;
	length = snprintf(resolved, sizeof(resolved), "%s%s", loader->alias_target,
			  path + strlen(loader->alias));
	if (length >= PATH_MAX)
		return false;
	stpcpy(path, resolved);
	return true;
}

static bool find_file(struct loader *loader, const char *given, struct cs_entry *entry,
		      uint64_t *index_position)
{
	struct cs_resolver resolver = {
		.index = loader->order->index,
		.prefix = loader->prefix,
		.group = CS_NO_GROUP,
	};
	char path[PATH_MAX];
	int rc = path_follow_text(path, loader->prefix, given);

	if (rc == 0)
		rc = cs_resolve(&resolver, path);
	/*
	 * This loop ends: an alias leads into the dataset, so only a link there can lead out again,
	 * and the resolver limits the links that it follows.
	 */
	while (rc == -EXDEV && apply_alias(loader, path))
		rc = cs_resolve(&resolver, path);
	*entry = resolver.entry;
	*index_position = resolver.position;
	return rc == 0 && S_ISREG(entry->mode);
}

static void note_unknown(struct loader *loader, const struct manifest_row *row)
{
	if (loader->unknown == 0) {
		loader->first_line = row->line;
		snprintf(loader->first_path, sizeof(loader->first_path), "%s", row->path);
	}
	loader->unknown++;
}

static int add_path(const struct manifest_row *row, void *arg)
{
	struct loader *loader = arg;
	struct read_order *order = loader->order;
	struct cs_entry entry;
	uint64_t index_position;

	if (!find_file(loader, row->path, &entry, &index_position)) {
		note_unknown(loader, row);
		return 0;
	}
	if (entry.size == 0)
		return 0;
	if (!cs_id_set_has(&order->ids, entry.id)) {
		cs_id_set_assign(&order->ids, entry.id, true);
		order->distinct_files++;
	}
	if (!array_append(order->index_positions, order->count, index_position))
		return -ENOMEM;
	return 0;
}

bool read_order_load(struct read_order *order, const struct read_order_file *file,
		     const struct cs_index *index)
{
	struct loader loader = { .order = order, .prefix = file->prefix };
	int64_t lines;

	*order = (struct read_order){ .index = index };
	if (report_failed(cs_id_set_init(&order->ids, index->next_id), "read the order",
			  file->name))
		return false;
	lines = each_path(file, add_path, &loader);
	if (lines < 0)
		return false;
	if (loader.unknown == (uint64_t)lines)
		report("the order '%s' names no file of '%s': line %" PRIu64
		       " is '%s' (give one path a line, absolute or relative to the prefix)",
		       file->name, file->prefix, loader.first_line, loader.first_path);
	else if (loader.unknown > 0)
		report("ignoring %s of the order '%s' that '%s' has no file for; the first is '%s', in line %" PRIu64,
		       text_count(loader.unknown, "path").text, file->name, file->prefix,
		       loader.first_path, loader.first_line);
	return loader.unknown < (uint64_t)lines;
}

void read_order_release(struct read_order *order)
{
	free(order->index_positions);
	cs_id_set_release(&order->ids);
}

struct cs_entry read_order_entry(const struct read_order *order, size_t position)
{
	struct cs_entry entry = { 0 };

	/* This cannot fail, since the entry was found there and an index never changes. */
	cs_index_at(order->index, order->index_positions[position], &entry, NULL);
	/* The order may name a file by any hard link, so each counts as having the bytes. */
	entry.flags &= ~CS_ENTRY_ALIAS;
	return entry;
}
