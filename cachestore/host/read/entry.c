/* Gives names their ids, compares versions of a file, and converts entries to and from records. */
#include "cachestore/host/read/entry.h"

#include <errno.h>
#include <string.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"
#include "cachestore/host/read/etag.h"

uint64_t cs_child_id(uint64_t parent, const char *name, size_t length)
{
	return cs_hash(name, length, parent) | CS_ROOT_ID;
}

uint64_t cs_path_id(const char *path)
{
	uint64_t id = CS_ROOT_ID;

	while (*path == '/') {
		const char *name = path + 1;
		const size_t length = strcspn(name, "/");

		id = cs_child_id(id, name, length);
		path = name + length;
	}
	return id;
}

struct cs_entry cs_entry_from_stat(const struct stat *st)
{
	return (struct cs_entry){
		.size = st->st_size,
		.mtime = st->st_mtim,
		.mode = st->st_mode,
		.uid = st->st_uid,
		.gid = st->st_gid,
		.dev = st->st_dev,
		.ino = st->st_ino,
		.blocks = st->st_blocks,
		.ctime = st->st_ctim,
		/* An entry's count of 0 would mean that it does not come from a file system. */
		.nlink = st->st_nlink ? st->st_nlink : 1,
	};
}

static bool same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool same_tag(const struct cs_entry *a, const struct cs_entry *b)
{
	char a_text[CS_ETAG_TEXT_MAX], b_text[CS_ETAG_TEXT_MAX];

	return cs_bytes_compare(cs_entry_tag(a, a_text), cs_entry_tag(b, b_text)) == 0;
}

bool cs_entry_same_version(const struct cs_entry *a, const struct cs_entry *b)
{
	if ((a->mode & S_IFMT) != (b->mode & S_IFMT) || a->size != b->size)
		return false;
	if (a->shard || b->shard)
		return a->shard == b->shard && a->locator == b->locator;
	if (a->tag_length || b->tag_length)
		return same_tag(a, b);
	if (!same_time(a->mtime, b->mtime) || !same_time(a->ctime, b->ctime))
		return false;
	if ((a->flags | b->flags) & CS_ENTRY_LOOSE_INODE)
		return true;
	/* The device is not compared, since a network file system gets a new one at each mount. */
	return a->ino == b->ino;
}

uint64_t cs_entry_version(const struct cs_entry *entry, uint64_t seed)
{
	const uint64_t member[] = { entry->shard, entry->locator };
	const uint64_t times_and_inode[] = {
		entry->mtime.tv_sec,
		entry->mtime.tv_nsec,
		entry->ctime.tv_sec,
		entry->ctime.tv_nsec,
		entry->flags & CS_ENTRY_LOOSE_INODE ? 0 : entry->ino,
	};
	char text[CS_ETAG_TEXT_MAX];
	const struct cs_bytes tag = cs_entry_tag(entry, text);

	seed = cs_hash(&entry->size, sizeof(entry->size), seed);
	if (entry->shard)
		return cs_hash(member, sizeof(member), seed);
	if (tag.length)
		return cs_hash(tag.data, tag.length, seed);
	return cs_hash(times_and_inode, sizeof(times_and_inode), seed);
}

bool cs_entry_matches(const struct cs_entry *listed, const struct stat *found)
{
	const struct cs_entry entry = cs_entry_from_stat(found);

	if (listed->flags & CS_ENTRY_DECLARED)
		return S_ISREG(entry.mode) && entry.size == listed->size;
	return cs_entry_same_version(listed, &entry);
}

/* Writes a tagged field at `at`, and returns its end. */
static char *encode_field(char *at, enum cs_disk_field_type tag, const void *data, size_t length)
{
	const struct cs_disk_field field = { .tag = tag, .length = length };

	at = mempcpy(at, &field, sizeof(field));
	return mempcpy(at, data, length);
}

size_t cs_entry_encode(const struct cs_entry *entry, char record[CS_RECORD_MAX])
{
	const struct cs_disk_record head = {
		.id = entry->id,
		.size = entry->size,
		.mtime_sec = entry->mtime.tv_sec,
		.mtime_nsec = entry->mtime.tv_nsec,
		.uid = entry->uid,
		.gid = entry->gid,
		.mode = entry->mode,
		.flags = entry->flags,
	};
	const struct cs_disk_source_stat source_stat = {
		.dev = entry->dev,
		.ino = entry->ino,
		.blocks = entry->blocks,
		.ctime_sec = entry->ctime.tv_sec,
		.ctime_nsec = entry->ctime.tv_nsec,
		.nlink = entry->nlink,
	};
	const struct cs_disk_member member = { .shard = entry->shard, .locator = entry->locator };
	char text[CS_ETAG_TEXT_MAX];
	const struct cs_bytes tag = cs_entry_tag(entry, text);
	char *at = mempcpy(record, &head, sizeof(head));

	if (entry->nlink)
		at = encode_field(at, CS_FIELD_SOURCE_STAT, &source_stat, sizeof(source_stat));
	if (entry->target)
		at = encode_field(at, CS_FIELD_TARGET, entry->target, entry->target_length);
	if (tag.length)
		at = encode_field(at, CS_FIELD_VERSION, tag.data, tag.length);
	if (entry->shard)
		at = encode_field(at, CS_FIELD_MEMBER, &member, sizeof(member));
	return at - record;
}

/* A newer Larder may write fields that are longer or unknown. What is not understood is skipped. */
static int decode_field(struct cs_entry *entry, struct cs_disk_field field, const char *data)
{
	struct cs_disk_source_stat source_stat;
	struct cs_disk_member member;

	switch (field.tag) {
	case CS_FIELD_SOURCE_STAT:
		if (field.length < sizeof(source_stat))
			return -EBADMSG;
		memcpy(&source_stat, data, sizeof(source_stat));
		entry->dev = source_stat.dev;
		entry->ino = source_stat.ino;
		entry->blocks = source_stat.blocks;
		entry->ctime.tv_sec = source_stat.ctime_sec;
		entry->ctime.tv_nsec = source_stat.ctime_nsec;
		entry->nlink = source_stat.nlink;
		return 0;
	case CS_FIELD_TARGET:
		entry->target = data;
		entry->target_length = field.length;
		return field.length < PATH_MAX ? 0 : -EBADMSG;
	case CS_FIELD_VERSION:
		entry->tag = data;
		entry->tag_length = field.length;
		return field.length <= CS_TAG_MAX ? 0 : -EBADMSG;
	case CS_FIELD_MEMBER:
		if (field.length < sizeof(member))
			return -EBADMSG;
		memcpy(&member, data, sizeof(member));
		entry->shard = member.shard;
		entry->locator = member.locator;
		return 0;
	default:
		return 0;
	}
}

int cs_entry_decode(struct cs_entry *entry, const void *record, size_t length)
{
	const char *at = record, *end = at + length;
	struct cs_disk_record head;
	struct cs_disk_field field;

	if (length < sizeof(head))
		return -EBADMSG;
	memcpy(&head, at, sizeof(head));
	*entry = (struct cs_entry){
		.id = head.id,
		.size = head.size,
		.mtime = { .tv_sec = head.mtime_sec, .tv_nsec = head.mtime_nsec },
		.mode = head.mode,
		.uid = head.uid,
		.gid = head.gid,
		.flags = head.flags,
	};
	for (at += sizeof(head); at < end; at += field.length) {
		if ((size_t)(end - at) < sizeof(field))
			return -EBADMSG;
		memcpy(&field, at, sizeof(field));
		at += sizeof(field);
		if (field.length > end - at || decode_field(entry, field, at) < 0)
			return -EBADMSG;
	}
	if (S_ISLNK(entry->mode))
		return entry->target ? 0 : -EBADMSG;
	return S_ISREG(entry->mode) || S_ISDIR(entry->mode) ? 0 : -EBADMSG;
}
