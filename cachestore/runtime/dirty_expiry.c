/*
 * Expires dirty marks. Each mark carries the number of the round in which it was made. A listing
 * starts a new round, whose number is its ticket. Once the listing is published, that round becomes
 * the oldest that counts, which drops all earlier marks at once.
 *
 * Before a round starts, the table is mended, or converted if release 0.1.0 made it. That is done
 * in the file itself, since jobs have it mapped. Readers take a word that is not valid for a mark,
 * so it is safe to stop at any step.
 */
#include "cachestore/runtime/dirty_expiry.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"

/* This cell is free, but does not end a search as an unused one would. */
#define EXPIRED_CELL cs_dirty_set_cell(1, 0)

/*
 * If a job of release 0.1.0 still has the table mapped, the marks that it goes on to set are either
 * right or look damaged. So they count too.
 */
static void convert(struct cs_dirty_set_table *table)
{
	struct cs_dirty_set_head *head = &table->head;
	const uint32_t oldest = head->oldest_round;
	const uint32_t round = roundup(head->round, CS_DIRTY_SET_STEP);

	head->magic = CS_DIRTY_SET_MAGIC;
	head->round = round;
	for (size_t i = 0; i < CS_DIRTY_SET_CELLS; i++) {
		uint64_t old = table->cells[i];
		const uint64_t mark = cs_dirty_set_cell(old >> 32, round);

		if (old != 0)
			atomic_compare_exchange_strong(&table->cells[i], &old,
						       (uint32_t)old >= oldest ? mark
									       : EXPIRED_CELL);
	}
	head->last_overflow_round = head->last_overflow_round >= oldest ? round : 0;
	head->last_mark_round = head->last_mark_round >= oldest ? round : 0;
	head->oldest_round = round;
}

/* Returns the later of `latest` and the round of a word, which may be a cell, if that is valid. */
static uint32_t later_valid(uint32_t latest, uint64_t word)
{
	const uint32_t round = (uint32_t)word / CS_DIRTY_SET_STEP * CS_DIRTY_SET_STEP;

	return cs_dirty_set_is_valid(word) ? MAX(latest, round) : latest;
}

static uint32_t find_latest_round(const struct cs_dirty_set_table *table)
{
	uint32_t latest = later_valid(CS_DIRTY_SET_FIRST_ROUND, table->head.oldest_round);

	latest = later_valid(latest, table->head.last_mark_round);
	latest = later_valid(latest, table->head.last_overflow_round);
	for (size_t i = 0; i < CS_DIRTY_SET_CELLS; i++)
		latest = later_valid(latest, table->cells[i]);
	return latest;
}

static void mend_round(_Atomic uint32_t *word, uint32_t round)
{
	if (!cs_dirty_set_is_valid(*word))
		*word = round;
}

/* Each damaged word gets a valid value that marks as much, and that expires with this round. */
static void mend(struct cs_dirty_set_table *table)
{
	struct cs_dirty_set_head *head = &table->head;

	if (!cs_dirty_set_is_valid(head->round))
		head->round = find_latest_round(table);
	mend_round(&head->oldest_round, CS_DIRTY_SET_FIRST_ROUND);
	mend_round(&head->last_mark_round, head->round);
	mend_round(&head->last_overflow_round, head->round);
	for (size_t i = 0; i < CS_DIRTY_SET_CELLS; i++) {
		/* No job writes to a damaged cell, so a plain store loses nothing. */
		if (!cs_dirty_set_is_valid(table->cells[i]))
			table->cells[i] = cs_dirty_set_cell(CS_DIRTY_SET_ANY_TAG, head->round);
	}
}

static uint32_t start_round(struct cs_dirty_set_table *table)
{
	if (table->head.magic == CS_DIRTY_SET_UNCHECKED_MAGIC)
		convert(table);
	mend(table);
	table->head.round += CS_DIRTY_SET_STEP;
	return table->head.round;
}

uint32_t cs_dirty_set_begin_listing(struct cs_dirty_set *dirty)
{
	uint32_t ticket = 0;
	int fd;

	if (!dirty->writable)
		return 0;
	fd = cs_open(dirty->path, O_RDONLY);
	if (fd < 0)
		return 0;
	/*
	 * A job holds a shared lock while it writes. The listing could miss that write, so no round
	 * starts then, and every mark stays.
	 */
	if (cs_flock(fd, LOCK_EX | LOCK_NB) == 0)
		ticket = start_round(dirty->table);
	close(fd);
	return ticket;
}

void cs_dirty_set_expire(struct cs_dirty_set *dirty, uint32_t ticket)
{
	if (ticket != 0)
		dirty->table->head.oldest_round = ticket;
}
