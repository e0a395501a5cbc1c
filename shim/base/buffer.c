/*
 * Each buffer has a slot, whose state is one word: a count of users, a flag that says it is kept,
 * and a generation that rises whenever it is taken. A ticket is a generation and a slot's number.
 * So one compare-and-swap both checks a ticket and begins a use.
 */
#include "shim/base/buffer.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/base/sys.h"
#include "shim/base/linux.h"

#define SLOTS 256
/* Beyond this many bytes in all, the buffers that are not in use are unmapped. */
#define BYTES_MAX (8 << 20)
/* A capacity is a multiple of this, so that a buffer need seldom grow. */
#define SIZE_STEP (64 << 10)
/* From this many pages on, one call for a whole range is faster than a call for each page. */
#define MANY_PAGES 3

/* The parts of a slot's state. */
#define USERS_MASK UINT64_C(0x7fffff)
#define KEPT (USERS_MASK + 1)
#define ONE_GENERATION (KEPT << 1)
#define GENERATION_MASK (~(ONE_GENERATION - 1))

struct buffer_slot {
	_Alignas(64) _Atomic uint64_t state;
	/* Only the user that has taken the slot changes these. */
	char *data;
	size_t capacity;
};

static struct buffer_slot slots[SLOTS];
static atomic_size_t total_bytes;
static atomic_uint next_victim;
/* Each thread starts its search at the slot that it took last. */
static _Thread_local atomic_uint hint;

/* Takes a slot unless its state has any of the bits of `refused`. Its old ticket is then void. */
static bool try_take(struct buffer_slot *slot, uint64_t refused)
{
	uint64_t state = slot->state;
	const uint64_t taken = (state & GENERATION_MASK) + ONE_GENERATION + 1;

	return !(state & refused) && atomic_compare_exchange_strong(&slot->state, &state, taken);
}

static struct buffer_slot *take_unwanted(void)
{
	const unsigned first = hint;

	for (unsigned i = 0; i < SLOTS; i++) {
		const unsigned number = (first + i) % SLOTS;

		if (try_take(&slots[number], USERS_MASK | KEPT)) {
			hint = number;
			return &slots[number];
		}
	}
	return NULL;
}

/*
 * Takes any slot that is not in use. It goes round them in turn, so the oldest tends to go first.
 */
static struct buffer_slot *take_victim(void)
{
	for (unsigned i = 0; i < SLOTS; i++) {
		struct buffer_slot *slot = &slots[next_victim++ % SLOTS];

		if (try_take(slot, USERS_MASK))
			return slot;
	}
	return NULL;
}

static void unmap(struct buffer_slot *slot)
{
	if (slot->data)
		SYS(munmap, slot->data, slot->capacity);
	total_bytes -= slot->capacity;
	slot->data = NULL;
	slot->capacity = 0;
}

static void make_room(size_t size)
{
	for (unsigned i = 0; i < SLOTS && total_bytes + size > BYTES_MAX; i++) {
		struct buffer_slot *victim = take_victim();

		if (!victim)
			return;
		unmap(victim);
		victim->state--;
	}
}

static bool grow(struct buffer_slot *slot, size_t capacity)
{
	unmap(slot);
	make_room(capacity);
	slot->data = sys_allocate(capacity);
	if (!slot->data)
		return false;
	slot->capacity = capacity;
	total_bytes += capacity;
	return true;
}

static struct buffer buffer_of(struct buffer_slot *slot)
{
	return (struct buffer){ .data = slot->data, .capacity = slot->capacity, .slot = slot };
}

int buffer_take(struct buffer *out, size_t size)
{
	const size_t capacity = roundup(size, SIZE_STEP);
	struct buffer_slot *slot = take_unwanted();

	if (!slot)
		slot = take_victim();
	if (!slot) {
		*out = (struct buffer){ .data = sys_allocate(capacity), .capacity = capacity };
		return out->data ? 0 : -ENOMEM;
	}
	if (slot->capacity < capacity && !grow(slot, capacity)) {
		slot->state--;
		return -ENOMEM;
	}
	*out = buffer_of(slot);
	return 0;
}

uint64_t buffer_keep(const struct buffer *buffer)
{
	struct buffer_slot *slot = buffer->slot;

	if (!slot)
		return 0;
	return (atomic_fetch_or(&slot->state, KEPT) & GENERATION_MASK) | (slot - slots);
}

/* Adds `change` to the state of a ticket's slot, and returns that. NULL if the ticket is void. */
static struct buffer_slot *change_if_kept(uint64_t ticket, uint64_t change)
{
	struct buffer_slot *slot = &slots[ticket % SLOTS];
	const uint64_t kept = (ticket & GENERATION_MASK) | KEPT;
	uint64_t state;

	if (ticket == 0)
		return NULL;
	state = slot->state;
	while ((state & ~USERS_MASK) == kept)
		if (atomic_compare_exchange_weak(&slot->state, &state, state + change))
			return slot;
	return NULL;
}

bool buffer_find(struct buffer *out, uint64_t ticket)
{
	struct buffer_slot *slot = change_if_kept(ticket, 1);

	if (slot)
		*out = buffer_of(slot);
	return slot != NULL;
}

void buffer_release(const struct buffer *buffer)
{
	if (buffer->slot)
		buffer->slot->state--;
	else
		SYS(munmap, buffer->data, buffer->capacity);
}

void buffer_discard(uint64_t ticket)
{
	change_if_kept(ticket, -KEPT);
}

/*
 * Has the kernel OR a zero into the word that holds `address`. No sandbox refuses futex, and nobody
 * can be waiting on a word that a read is about to overwrite.
 */
static bool is_page_writable(uintptr_t address)
{
	const uintptr_t word = address & -sizeof(uint32_t);
	const int operation = FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0);

	return SYS(futex, word, FUTEX_WAKE_OP_PRIVATE, 0, 0, word, operation) != -EFAULT;
}

/* Asks the kernel, since a store to a bad address would kill the program. */
static bool is_writable(uintptr_t start, size_t length)
{
	const uintptr_t page_size = getpagesize();
	const uintptr_t first_page = start & -page_size;
	const uintptr_t end = start + length;

	if (end < first_page)
		return false;
	/* This advice needs Linux 5.14. */
	if (length >= MANY_PAGES * page_size &&
	    SYS(madvise, first_page, end - first_page, LINUX_MADV_POPULATE_WRITE) == 0)
		return true;
	for (uintptr_t page = first_page; page < end; page += page_size)
		if (!is_page_writable(MAX(page, start)))
			return false;
	return true;
}

int buffer_copy_to_program(void *to, const void *from, size_t length)
{
	if (!is_writable((uintptr_t)to, length))
		return -EFAULT;
	memcpy(to, from, length);
	return 0;
}
