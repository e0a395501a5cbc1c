#include "shim/ops/dir.h"

#include <dirent.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "shim/base/sigbus.h"
#include "shim/dataset/identity.h"
#include "shim/dataset/stub_dir.h"
#include "shim/dataset/warn.h"
#include "shim/file/refresh.h"
#include "shim/ops/attr.h"
#include "shim/ops/open.h"

/* Places in a listing. Between the last two lie the index's own positions. */
enum {
	POSITION_DOT,
	POSITION_DOT_DOT,
	POSITION_FIRST_NAME
};
#define POSITION_END ((uint64_t)INT64_MAX)

#define RECORD_ALIGNMENT 8

/* The caller's buffer, which need not be aligned. */
struct output {
	char *buffer;
	size_t size, used;
	char *last;
	bool full;
};

static bool put_name(struct output *out, struct cs_bytes name, uint64_t ino, mode_t mode)
{
	const size_t head_length = offsetof(struct dirent64, d_name);
	const size_t length = roundup(head_length + name.length + 1, RECORD_ALIGNMENT);
	struct dirent64 head;

	out->full = length > out->size - out->used;
	if (out->full)
		return false;
	head.d_ino = ino;
	head.d_off = POSITION_END;
	head.d_reclen = length;
	head.d_type = IFTODT(mode);
	out->last = out->buffer + out->used;
	out->used += length;
	memset(out->last + length - RECORD_ALIGNMENT, 0, RECORD_ALIGNMENT);
	memcpy(mempcpy(out->last, &head, head_length), name.data, name.length);
	return true;
}

/* A record's offset is the place of the one after it. */
static uint64_t set_next_position(struct output *out, uint64_t position)
{
	if (out->last)
		memcpy(out->last + offsetof(struct dirent64, d_off), &position, sizeof(position));
	return position;
}

static long output_result(const struct output *out)
{
	return out->used == 0 && out->full ? -EINVAL : (long)out->used;
}

static uint64_t inode_above(const struct dataset *dataset)
{
	const size_t length = strrchr(dataset->prefix, '/') - dataset->prefix + 1;
	char *parent = slab_get_text();
	struct stat st;
	long rc = -ENOMEM;

	if (parent) {
		*(char *)mempcpy(parent, dataset->prefix, length) = '\0';
		rc = attr_stat(AT_FDCWD, parent, &st, 0);
	}
	slab_put_text(parent);
	return rc == 0 ? st.st_ino : identity_inode(dataset, &dataset->index.root);
}

static uint64_t parent_inode(const struct version *dir)
{
	const char *slash = dir->path + dir->dataset->prefix_length;
	struct cs_entry entry = dir->dataset->index.root;

	if (*slash == '\0')
		return inode_above(dir->dataset);
	for (const char *next; (next = strchr(slash + 1, '/')); slash = next)
		cs_index_find(&dir->dataset->index, entry.id, slash + 1, next - slash - 1, &entry);
	return identity_inode(dir->dataset, &entry);
}

static mode_t listed_type(const struct dataset *dataset, const struct cs_entry *entry)
{
	return dataset->in_place && (entry->flags & CS_ENTRY_FOLLOWED) ? S_IFLNK : entry->mode;
}

/* Returns the place that it got to, or an error. */
static long list_from(const struct version *dir, uint64_t position, struct output *out)
{
	const struct dataset *dataset = dir->dataset;
	struct cs_scan scan;
	int rc;

	if (position == POSITION_DOT && put_name(out, (struct cs_bytes){ ".", 1 },
						 identity_inode(dataset, &dir->entry), S_IFDIR))
		position = set_next_position(out, POSITION_DOT_DOT);
	if (position == POSITION_DOT_DOT &&
	    put_name(out, (struct cs_bytes){ "..", 2 }, parent_inode(dir), S_IFDIR))
		position = set_next_position(out, POSITION_FIRST_NAME);
	if (out->full || position >= POSITION_END)
		return (long)position;

	rc = cs_scan_dir(&scan, &dataset->index, dir->entry.id,
			 position == POSITION_FIRST_NAME ? 0 : position);
	for (; rc > 0; rc = cs_scan_next(&scan)) {
		position = set_next_position(out, cs_scan_tell(&scan));
		if (!put_name(out, scan.name, identity_inode(dataset, &scan.entry),
			      listed_type(dataset, &scan.entry)))
			return (long)position;
	}
	if (rc < 0 && rc != -EINVAL)
		warn_unreadable(dataset, "the index", rc);
	return rc < 0 ? -EIO : (long)POSITION_END;
}

static long read_indexed(struct file *file, void *buffer, size_t size)
{
	uint64_t position = file->offset;
	struct output out;
	long next;

	sigbus_arm();
	do {
		out = (struct output){ .buffer = buffer, .size = size };
		next = list_from(&file->version, position, &out);
		if (dataset_index_was_lost(file->version.dataset))
			return -EIO;
		if (next < 0)
			return next;
	} while (!atomic_compare_exchange_strong(&file->offset, &position, next));
	return output_result(&out);
}

/* Adds the name that leads to `dataset`, unless it really exists or an earlier dataset added it. */
static bool put_name_toward(struct output *out, const struct version *dir,
			    const struct dataset *dataset, char *path)
{
	const size_t base = dir->path[1] ? strlen(dir->path) : 0;
	struct cs_bytes name = { path + base + 1 };
	struct stat st;
	size_t end;

	if (dataset->in_place || !dataset_lies_below(dataset, dir->path, base))
		return true;
	name.length = strcspn(dataset->prefix + base + 1, "/");
	end = base + 1 + name.length;
	*(char *)mempcpy(path, dataset->prefix, end) = '\0';
	for (const struct dataset *other = dir->catalog->datasets; other != dataset;
	     other = other->next)
		if (!other->in_place && dataset_lies_below(other, path, end))
			return true;
	if (sys_stat(AT_FDCWD, path, &st, AT_SYMLINK_NOFOLLOW) == 0)
		return true;
	if (attr_stat(AT_FDCWD, path, &st, 0) < 0)
		st.st_ino = identity_of_ancestor(path, end).ino;
	return put_name(out, name, st.st_ino, S_IFDIR);
}

/* The real names come first. The offset counts the datasets that have been dealt with since. */
static long read_ancestor(struct file *file, int fd, void *buffer, size_t size)
{
	const struct dataset *dataset = file->version.catalog->datasets;
	struct output out = { .buffer = buffer, .size = size };
	long n = SYS(getdents64, fd, buffer, size);
	char *path;

	if (n != 0)
		return n;
	path = slab_get_text();
	if (!path)
		return -ENOMEM;
	for (uint64_t i = 0; dataset; dataset = dataset->next, i++)
		if (i == file->offset && put_name_toward(&out, &file->version, dataset, path))
			file->offset++;
	slab_put_text(path);
	return output_result(&out);
}

/* A listing that began before its directory was written is finished from the index. */
static bool lists_from_index(const struct file *file)
{
	return file_is_served(file) ||
	       (file->state == FILE_PASSTHROUGH && file->offset != POSITION_DOT);
}

/* Opens the directory again by its name, and moves what that made to the inherited number. */
static int adopt_stub_dir(int fd)
{
	struct file *file;
	struct stat st;
	int opened;

	if (fd < 0 || critical_in_vfork_child() || !catalog_poll() || sys_fstat(fd, &st) < 0 ||
	    !stub_dir_has_mode(st.st_mode))
		return SHIM_PASS;
	opened = open_at(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0);
	if (opened < 0)
		return opened;
	file = file_remove(opened);
	SYS(close, fd_cache_note_closing(opened));
	if (!file || !fd_table_ensure(fd, false)) {
		file_put(file);
		return SHIM_PASS;
	}
	if (file->state == FILE_VIRTUAL)
		file->state = FILE_LOCAL;
	file->placeholder = PLACEHOLDER_CHANGED;
	file_install(file, fd);
	return 0;
}

int dir_adopt(int fd)
{
	struct file *file = refresh_get(fd);
	int rc = SHIM_PASS;

	if (!file)
		return adopt_stub_dir(fd);
	if (file->state == FILE_ANCESTOR || lists_from_index(file))
		rc = !file_is_dir(file) ? -ENOTDIR : file->flags & O_PATH ? -EBADF : 0;
	file_put(file);
	return rc;
}

long dir_read(int fd, void *buffer, size_t size)
{
	long rc = dir_adopt(fd);
	struct file *file = file_get(fd);

	if (rc == -ENOTDIR && file && (file->flags & O_PATH))
		rc = -EBADF;
	else if (rc == 0 && !buffer)
		rc = -EFAULT;
	else if (rc == 0 && file)
		rc = file->state == FILE_ANCESTOR ? read_ancestor(file, fd, buffer, size)
						  : read_indexed(file, buffer, size);
	file_put(file);
	/* In place, the source takes over a listing whose index fails before it has begun. */
	return rc == -EIO && dir_adopt(fd) == SHIM_PASS ? SHIM_PASS : rc;
}

/* An old record has the same length and head, but its type is its last byte. */
long dir_read_old(int fd, void *buffer, size_t size)
{
	const size_t type_at = offsetof(struct dirent64, d_type);
	const long total = dir_read(fd, buffer, size);
	unsigned short length;

	for (long at = 0; at < total; at += length) {
		char *record = (char *)buffer + at;
		const char type = record[type_at];

		memcpy(&length, record + offsetof(struct dirent64, d_reclen), sizeof(length));
		memmove(record + type_at, record + type_at + 1, length - type_at - 1);
		record[length - 1] = type;
	}
	return total;
}

long dir_seek(struct file *file, off_t offset, int whence)
{
	uint64_t target = offset;

	if (file->state == FILE_ANCESTOR && whence == SEEK_SET)
		file->offset = 0;
	if (!lists_from_index(file))
		return SHIM_PASS;
	if (whence != SEEK_SET)
		target += whence == SEEK_CUR ? file->offset : POSITION_END;
	if (target > INT64_MAX || whence < SEEK_SET || whence > SEEK_END)
		return -EINVAL;
	file->offset = target;
	return (long)target;
}
