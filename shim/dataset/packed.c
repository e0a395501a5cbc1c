/*
 * A checksum covers a whole file, so a read takes one of three ways:
 *
 *  - A read of the whole file goes from the page cache straight to the program, and is checked
 *    there. This is the warm path.
 *  - A page-aligned file that is in the checked set needs no check, and is read that way in pieces
 *    too. Smaller files are never in the set. They are cheap to check, and they come in from the
 *    drive with their neighbours.
 *  - Any other read loads the whole file into a buffer, and checks it there. The open file keeps
 *    the buffer for its later reads, so that the drive gets only one request.
 */
#include "shim/dataset/packed.h"

#include <string.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"
#include "shim/base/critical.h"
#include "shim/dataset/checked.h"
#include "shim/dataset/content.h"
#include "shim/dataset/memory.h"
#include "shim/dataset/sequential.h"

/*
 * After this many warm reads in a row, only one in this many small files is tried with RWF_NOWAIT.
 */
#define WARM_RUN 16

/* How many reads this thread has made since it last noticed a cold one. */
static _Thread_local unsigned warm_reads;

static struct pack_range range_of(const struct packed *packed, const struct listed_file *listed)
{
	return (struct pack_range){
		.pack = packed->pack,
		.offset = packed->offset,
		.length = listed->entry.size,
	};
}

static bool matches(const struct listed_file *listed, const void *data, uint64_t checksum)
{
	const struct cs_entry *entry = &listed->entry;

	return cs_checksum(listed->dataset->stored.seed, entry->id, 0, data, entry->size) ==
	       checksum;
}

/*
 * Returns whether the thread is reading in order. What the kernel may then read ahead is removed
 * from the checked set beforehand.
 */
static bool follow_order(struct pack_range file, struct dataset *dataset)
{
	struct pack_range reached;

	if (!sequential_advance(file, &reached))
		return false;
	checked_remove_range(dataset, reached);
	return true;
}

void packed_open(struct packed *out, const struct cs_extent *extent,
		 const struct listed_file *listed)
{
	*out = (struct packed){
		.pack = extent->pack,
		.offset = extent->slot.offset,
		.checksum = extent->slot.checksum,
	};
	out->is_admitted = memory_note_open(range_of(out, listed));
	/* No other reader of page-aligned files may have any readahead. */
	if (follow_order(range_of(out, listed), listed->dataset))
		out->is_admitted = true;
	else if (pack_io_is_page_aligned(out->pack) && out->pack->has_readahead)
		pack_io_set_readahead(out->pack, false);
	checked_prefetch_file(out, listed);
}

void packed_close(struct packed *packed)
{
	buffer_discard(packed->ticket);
	cs_pack_put(&packs_cache, packed->pack);
}

/* Call this before a read that may need the drive. */
static void note_cold_read(const struct packed *packed, const struct listed_file *listed)
{
	const struct pack_range range = range_of(packed, listed);
	bool wants_neighbours;

	warm_reads = 0;
	checked_remove_file(packed, listed);
	memory_note_cold_read(range, listed->catalog);
	sequential_note_cold_read(range);
	wants_neighbours = follow_order(range, listed->dataset);
	/* Where all fits, a small file's neighbours cost little now, and save requests. */
	if (!pack_io_is_page_aligned(packed->pack) && !memory_is_short())
		wants_neighbours = true;
	pack_io_set_readahead(packed->pack, wants_neighbours);
}

enum warm_read {
	WARM_FAILED,
	WARM_UNCHECKED, /* the bytes have been read, but must be checked */
	WARM_CHECKED,
};

/* Reads a range of the file, if that is in the page cache. */
static enum warm_read read_warm(const struct packed *packed, const struct listed_file *listed,
				struct pack_range range, void *data)
{
	const uint64_t started = pack_io_is_page_aligned(packed->pack) ? checked_start_read() : 0;

	if (!pack_io_read_resident(range, data))
		return WARM_FAILED;
	if (!started || !checked_read_was_quick(started, range.length))
		return WARM_UNCHECKED;
	/*
	 * The set is examined last, since whoever brings a file in removes it from the set first.
	 */
	return checked_has_file(packed, listed) ? WARM_CHECKED : WARM_UNCHECKED;
}

/*
 * A small file is checked in any case, so RWF_NOWAIT serves only to notice cold reads. While there
 * are none, a sample is enough, and saves the tenth that a plain read is faster by.
 */
static bool may_assume_warm(const struct packed *packed)
{
	if (pack_io_is_page_aligned(packed->pack) || memory_is_short())
		return false;
	warm_reads++;
	return warm_reads > WARM_RUN && warm_reads % WARM_RUN != 0;
}

/*
 * Checks the bytes that have been read through the page cache, and erases them if they are wrong.
 */
static int check(const struct packed *packed, const struct listed_file *listed, void *data)
{
	if (matches(listed, data, packed->checksum)) {
		checked_add_file(packed, listed);
		return 0;
	}
	checked_remove_file(packed, listed);
	/* Other users have checked sets of their own, which may have the file. */
	pack_io_drop(range_of(packed, listed));
	memset(data, 0, listed->entry.size);
	return -EBADMSG;
}

/*
 * Reads the whole file through the page cache, and checks it if need be. It is inlined because the
 * processor mispredicts each return that follows a system call.
 */
__attribute__((always_inline)) static inline int
read_whole(const struct packed *packed, const struct listed_file *listed, void *data)
{
	const struct pack_range range = range_of(packed, listed);
	int rc;

	if (!may_assume_warm(packed)) {
		const enum warm_read warm = read_warm(packed, listed, range, data);

		if (warm != WARM_FAILED)
			return warm == WARM_CHECKED ? 0 : check(packed, listed, data);
		note_cold_read(packed, listed);
	}
	rc = cs_pack_read(range.pack, data, range.length, range.offset);
	return rc < 0 ? rc : check(packed, listed, data);
}

/* Reads a piece of a file that needs no check. Returns false if it cannot. */
static bool read_checked_piece(struct packed *packed, const struct listed_file *listed, void *data,
			       size_t length, uint64_t offset)
{
	const struct pack_range piece = {
		.pack = packed->pack,
		.offset = packed->offset + offset,
		.length = length,
	};

	if (!checked_has_file(packed, listed))
		return false;
	/*
	 * If the file has been evicted, trying a piece would cost a request for that piece alone.
	 */
	if (!packed->was_resident)
		packed->was_resident = pack_io_residency(range_of(packed, listed)) != PACK_ABSENT;
	if (packed->was_resident && read_warm(packed, listed, piece, data) == WARM_CHECKED)
		return true;
	checked_remove_file(packed, listed);
	return false;
}

/* Returns PACK_RESIDENT for any file that is to be read through the page cache. */
static enum pack_residency choose_way(const struct packed *packed, const struct listed_file *listed)
{
	/*
	 * A file that has lost its buffer might otherwise cost a request at each read. A vfork
	 * child cannot open the private descriptor that O_DIRECT needs.
	 */
	if (packed->is_admitted || packed->ticket || critical_in_vfork_child())
		return PACK_RESIDENT;
	return pack_io_residency(range_of(packed, listed));
}

/* Returns whether it has put the right bytes at the start of the buffer. */
static bool read_past_cache(const struct packed *packed, const struct listed_file *listed,
			    enum pack_residency residency, char *buffer)
{
	long start;

	note_cold_read(packed, listed);
	start = pack_io_read_past_cache(range_of(packed, listed), residency, buffer);
	if (start < 0)
		return false;
	if (start > 0)
		memmove(buffer, buffer + start, listed->entry.size);
	return matches(listed, buffer, packed->checksum);
}

/*
 * Ends a load whose result is `rc`. Every failed read is tried last by a load through the page
 * cache, into memory that only the shim writes to. So this is the one place where damage is found.
 */
static int finish_load(const struct buffer *buffer, const struct listed_file *listed, int rc)
{
	if (rc == 0)
		return 0;
	buffer_release(buffer);
	if (rc != -ENOMEM)
		checked_report_damage(listed->dataset, listed->entry.id);
	return rc;
}

static int load(struct buffer *out, const struct packed *packed, const struct listed_file *listed,
		enum pack_residency way)
{
	const int rc = buffer_take(out, pack_io_buffer_size(listed->entry.size));

	if (rc < 0)
		return rc;
	if (way != PACK_RESIDENT && read_past_cache(packed, listed, way, out->data))
		return 0;
	return finish_load(out, listed, read_whole(packed, listed, out->data));
}

static int load_and_keep(struct buffer *out, struct packed *packed,
			 const struct listed_file *listed, enum pack_residency way)
{
	const int rc = load(out, packed, listed, way);

	if (rc == 0)
		buffer_discard(atomic_exchange(&packed->ticket, buffer_keep(out)));
	return rc;
}

static int copy_and_release(const struct buffer *buffer, void *data, size_t length, uint64_t offset)
{
	const int rc = buffer_copy_to_program(data, buffer->data + offset, length);

	buffer_release(buffer);
	return rc;
}

int packed_read(struct packed *packed, const struct listed_file *listed, void *data, size_t length,
		uint64_t offset)
{
	const bool is_whole = length == listed->entry.size;
	enum pack_residency way;
	struct buffer buffer;
	int rc;

	if (length == 0)
		return 0;
	if (packed->ticket && buffer_find(&buffer, packed->ticket))
		return copy_and_release(&buffer, data, length, offset);
	if (!is_whole && read_checked_piece(packed, listed, data, length, offset))
		return 0;
	way = choose_way(packed, listed);
	if (is_whole && way == PACK_RESIDENT && read_whole(packed, listed, data) == 0)
		return 0;
	rc = load_and_keep(&buffer, packed, listed, way);
	if (rc < 0)
		return rc;
	return copy_and_release(&buffer, data, length, offset);
}

int packed_load(struct buffer *out, struct packed *packed, const struct listed_file *listed)
{
	if (buffer_find(out, packed->ticket))
		return 0;
	return load_and_keep(out, packed, listed, choose_way(packed, listed));
}

int packed_load_extent(struct buffer *out, const struct cs_extent *extent,
		       const struct listed_file *listed)
{
	const uint64_t index = cs_checked_set_index(extent->slot.offset);
	int rc = buffer_take(out, listed->entry.size);

	if (rc < 0)
		return rc;
	if (extent->alignment > CS_OFFSET_UNIT)
		cs_checked_set_remove(checked_set_of(listed->dataset), extent->slot.pack, index,
				      index);
	SYS(fadvise64, extent->fd, 0, 0, POSIX_FADV_RANDOM);
	rc = cs_read_at(extent->fd, out->data, listed->entry.size, extent->slot.offset);
	if (rc == 0 && !matches(listed, out->data, extent->slot.checksum))
		rc = -EBADMSG;
	return finish_load(out, listed, rc);
}

int packed_cache(struct packed *packed, const struct listed_file *listed)
{
	const time_t now = sys_coarse_seconds();
	enum pack_residency residency;
	struct buffer buffer;

	/* A program may send a file in many small pieces, and each must not cost a whole load. */
	if (packed->cached_at == now)
		return 0;
	residency = pack_io_residency(range_of(packed, listed));
	if (residency == PACK_ABSENT)
		checked_remove_file(packed, listed);
	if (residency != PACK_RESIDENT || !checked_has_file(packed, listed)) {
		const int rc = load(&buffer, packed, listed, PACK_RESIDENT);

		if (rc < 0)
			return rc;
		buffer_release(&buffer);
	}
	packed->cached_at = now;
	return 0;
}

int packed_verify(struct packed *packed, const struct listed_file *listed)
{
	struct buffer buffer;
	int rc;

	checked_remove_file(packed, listed);
	rc = packed_load(&buffer, packed, listed);
	if (rc == 0)
		buffer_release(&buffer);
	return rc;
}
