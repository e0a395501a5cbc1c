/*
 * Page-aligned buffers for the bytes of whole files, without malloc and without a lock.
 *
 * Between uses, a buffer can be kept with its bytes, and found again by a ticket. The buffers that
 * are not in use have a bounded size in all, so any of them may be taken for other bytes.
 *
 * Threads: all calls may overlap, and are safe in a signal handler.
 * Fork:    the child has its own copy of every buffer, and its tickets stay good.
 */
#ifndef SHIM_BASE_BUFFER_H
#define SHIM_BASE_BUFFER_H

#include "shim/base/shim.h"

/* A buffer that is in use. */
struct buffer {
	char *data;
	size_t capacity;
	struct buffer_slot *slot; /* NULL if every slot was in use, so that it cannot be kept */
};

/* Takes a buffer of at least `size` bytes, for the caller alone. It fails with -ENOMEM. */
int buffer_take(struct buffer *out, size_t size);
/*
 * Returns a ticket for a buffer that the caller has taken, and must not write to any more. It is 0
 * if the buffer cannot be kept.
 */
uint64_t buffer_keep(const struct buffer *buffer);
/* Finds a kept buffer, for reading. Returns false if it is gone, or if the ticket is 0. */
bool buffer_find(struct buffer *out, uint64_t ticket);
/* Ends the use that buffer_take() or buffer_find() began. */
void buffer_release(const struct buffer *buffer);
/* Says that the bytes of a ticket, which may be 0, are no longer wanted. */
void buffer_discard(uint64_t ticket);

/* Copies to memory that the program has named. -EFAULT: that is not writable. */
int buffer_copy_to_program(void *to, const void *from, size_t length);

#endif
