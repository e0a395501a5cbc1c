/*
 * Looks each name of a listing up in the published index, and notes those that are the same there.
 *
 * Noting is never necessary, so whatever stands in its way just leaves a name to the sorter. But
 * what is read back becomes the next index. So the rows are summed as they are noted, and every
 * reading of them must come to the same sum.
 */
#include "cachestore/indexer/unchanged.h"

#include <sys/resource.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/key.h"
#include "cachestore/util/hash_counter.h"
#include "cachestore/util/id_set.h"

/* The flags that a source never gives, and that annotating and publishing add. */
#define ADDED_FLAGS (CS_ENTRY_BULK | CS_ENTRY_UNSETTLED | CS_ENTRY_ALIAS)

/* A page fault that waits for the disk takes about as long as it does to spill this many names. */
#define NAMES_PER_FAULT 256
/* This allows for the faults that load the program itself. */
#define SPARE_FAULTS 256
#define LOOKUPS_PER_FAULT_CHECK 256

struct cs_unchanged {
	const struct cs_index *index;
	struct cs_id_set files;		    /* the noted names that are not directories */
	struct cs_hash_counter directories; /* 1 for the id of each noted directory */
	struct cs_id_set ambiguous;	    /* see find_ambiguous_ids() */
	uint64_t bytes;			    /* of the noted rows */
	uint64_t checksum;		    /* the sum of row_hash() over the noted rows */

	uint64_t lookups;
	uint64_t fault_limit; /* for major_faults() */
	bool is_thrashing;
};

/* Returns whether an entry of the index is the first name of a file, which its id stands for. */
static bool is_first_name(const struct cs_entry *entry)
{
	return !S_ISDIR(entry->mode) && !(entry->flags & CS_ENTRY_ALIAS);
}

/*
 * Finds the ids that have several first names, for which one bit cannot stand. Hard links keep
 * their common id if the source stops showing that they are links.
 */
static int find_ambiguous_ids(struct cs_unchanged *unchanged)
{
	struct cs_id_set seen;
	struct cs_scan scan;
	int rc = cs_id_set_init(&seen, unchanged->index->next_id);

	if (rc < 0)
		return rc;
	for (rc = cs_scan_all(&scan, unchanged->index); rc > 0; rc = cs_scan_next(&scan)) {
		if (!is_first_name(&scan.entry))
			continue;
		if (scan.entry.id >= seen.limit) {
			rc = -EBADMSG;
			break;
		}
		if (!cs_id_set_assign(&seen, scan.entry.id, true))
			cs_id_set_assign(&unchanged->ambiguous, scan.entry.id, true);
	}
	cs_id_set_release(&seen);
	return rc;
}

static uint64_t major_faults(void)
{
	struct rusage usage = { 0 };

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_majflt;
}

struct cs_unchanged *cs_unchanged_open(const struct cs_index *index)
{
	const uint64_t names = index->totals.files + index->totals.directories;
	struct cs_unchanged *unchanged = calloc(1, sizeof(*unchanged));
	int rc;

	if (!unchanged)
		return NULL;
	unchanged->index = index;
	rc = cs_id_set_init(&unchanged->ambiguous, index->next_id);
	if (rc == 0)
		rc = find_ambiguous_ids(unchanged);
	if (rc == 0)
		rc = cs_id_set_init(&unchanged->files, index->next_id);
	if (rc < 0) {
		cs_unchanged_close(unchanged);
		return NULL;
	}
	unchanged->fault_limit = major_faults() + SPARE_FAULTS + names / NAMES_PER_FAULT;
	return unchanged;
}

void cs_unchanged_close(struct cs_unchanged *unchanged)
{
	if (!unchanged)
		return;
	cs_id_set_release(&unchanged->files);
	cs_id_set_release(&unchanged->ambiguous);
	cs_hash_counter_release(&unchanged->directories);
	free(unchanged);
}

/*
 * If the index does not fit in memory and the names come in no order, each look-up waits for the
 * disk. So look-ups end once they have cost about as much as it would to spill the whole listing.
 */
static bool may_look_up(struct cs_unchanged *unchanged)
{
	unchanged->lookups++;
	if (!unchanged->is_thrashing && unchanged->lookups % LOOKUPS_PER_FAULT_CHECK == 0)
		unchanged->is_thrashing = major_faults() > unchanged->fault_limit;
	return !unchanged->is_thrashing;
}

/*
 * Encodes an entry in the form in which it is compared and read back, which has no file id.
 *
 * In a listing, a member's id is its number in its shard, which decides between members that have
 * the same path. The index does not keep that number. But a shard's id stands for its content, so
 * the member that the index has is the one that wins again, and it gets the highest number.
 */
static struct cs_bytes encode_without_id(struct cs_entry entry, char record[CS_RECORD_MAX])
{
	if (!S_ISDIR(entry.mode))
		entry.id = entry.shard ? UINT64_MAX : 0;
	return (struct cs_bytes){ .data = record, .length = cs_entry_encode(&entry, record) };
}

/* Returns the record that an entry of the index had in its listing. */
static struct cs_bytes encode_as_listed(struct cs_entry entry, char record[CS_RECORD_MAX])
{
	entry.flags &= ~ADDED_FLAGS;
	return encode_without_id(entry, record);
}

static uint64_t row_hash(struct cs_bytes key, struct cs_bytes value)
{
	return cs_hash(value.data, value.length, cs_hash(key.data, key.length, 0));
}

static void add_row(struct cs_unchanged *unchanged, struct cs_bytes key, struct cs_bytes value)
{
	unchanged->checksum += row_hash(key, value);
	unchanged->bytes += key.length + value.length;
}

static bool has_directory(const struct cs_unchanged *unchanged, uint64_t id)
{
	return cs_hash_counter_get(&unchanged->directories, id) > 0;
}

static bool index_has_row(const struct cs_index *index, struct cs_bytes key, struct cs_bytes value)
{
	struct cs_index_rows rows;

	if (cs_index_rows_seek(&rows, index, key) <= 0)
		return false;
	return cs_bytes_compare(rows.key, key) == 0 && cs_bytes_compare(rows.value, value) == 0;
}

static bool note_directory(struct cs_unchanged *unchanged, struct cs_bytes key,
			   struct cs_bytes record, uint64_t id, const char *path)
{
	char buffer[CS_KEY_MAX];
	const struct cs_bytes header_key = cs_key_make(buffer, id, "", 0);
	const struct cs_bytes header = { .data = path, .length = strlen(path) };

	/* Another path may have the same id, and only its own header lets the merge find that. */
	if (!index_has_row(unchanged->index, header_key, header))
		return false;
	if (has_directory(unchanged, id))
		return true;
	/* A table that is full takes no more keys, and that is not an error. */
	if (cs_hash_counter_add(&unchanged->directories, id, 1) < 0 ||
	    !has_directory(unchanged, id))
		return false;
	add_row(unchanged, key, record);
	add_row(unchanged, header_key, header);
	return true;
}

static bool note_file(struct cs_unchanged *unchanged, struct cs_bytes key, struct cs_bytes record,
		      const struct cs_entry *indexed)
{
	if (!is_first_name(indexed) || cs_id_set_has(&unchanged->ambiguous, indexed->id))
		return false;
	if (cs_id_set_assign(&unchanged->files, indexed->id, true))
		add_row(unchanged, key, record);
	return true;
}

bool cs_unchanged_note(struct cs_unchanged *unchanged, struct cs_bytes key, const char *path,
		       const struct cs_entry *entry)
{
	const struct cs_bytes name = cs_key_name(key);
	char listed_buffer[CS_RECORD_MAX], indexed_buffer[CS_RECORD_MAX];
	struct cs_entry indexed;
	struct cs_bytes record;

	if (*path == '\0' || !may_look_up(unchanged))
		return false;
	if (cs_index_find(unchanged->index, cs_key_dir(key), name.data, name.length, &indexed) < 0)
		return false;
	record = encode_without_id(*entry, listed_buffer);
	if (cs_bytes_compare(record, encode_as_listed(indexed, indexed_buffer)) != 0)
		return false;
	if (S_ISDIR(indexed.mode))
		return note_directory(unchanged, key, record, indexed.id, path);
	return note_file(unchanged, key, record, &indexed);
}

uint64_t cs_unchanged_bytes(const struct cs_unchanged *unchanged)
{
	return unchanged ? unchanged->bytes : 0;
}

static bool is_noted(const struct cs_unchanged *unchanged, const struct cs_entry *entry)
{
	if (S_ISDIR(entry->mode))
		return has_directory(unchanged, entry->id);
	return is_first_name(entry) && cs_id_set_has(&unchanged->files, entry->id);
}

/* Takes the index's current row, and returns true, if that is noted. */
static bool take_if_noted(struct cs_unchanged_rows *rows)
{
	const struct cs_scan *scan = &rows->scan;
	const bool is_header = scan->name.length == 0;

	if (is_header && !has_directory(rows->unchanged, scan->dir))
		return false;
	if (!is_header && !is_noted(rows->unchanged, &scan->entry))
		return false;
	rows->key = cs_key_make(rows->key_buffer, scan->dir, scan->name.data, scan->name.length);
	rows->value = is_header ? scan->dir_path : encode_as_listed(scan->entry, rows->record);
	return true;
}

/* Finishes a step, given the result `rc` of moving in the index. It goes on to a noted row. */
static int find_noted_row(struct cs_unchanged_rows *rows, int rc)
{
	for (; rc > 0; rc = cs_scan_step(&rows->scan)) {
		if (take_if_noted(rows)) {
			rows->checksum += row_hash(rows->key, rows->value);
			return 1;
		}
	}
	if (rc == 0 && rows->checksum != rows->unchanged->checksum)
		return -EBADMSG;
	return rc;
}

int cs_unchanged_rows_first(struct cs_unchanged_rows *rows, const struct cs_unchanged *unchanged)
{
	const struct cs_bytes no_name = { .data = "", .length = 0 };

	if (cs_unchanged_bytes(unchanged) == 0)
		return 0;
	rows->unchanged = unchanged;
	rows->checksum = 0;
	/* The records of the root and of the shards come before the root's header. */
	return find_noted_row(rows,
			      cs_scan_seek(&rows->scan, unchanged->index, CS_ROOT_ID, no_name));
}

int cs_unchanged_rows_next(struct cs_unchanged_rows *rows)
{
	return find_noted_row(rows, cs_scan_step(&rows->scan));
}
