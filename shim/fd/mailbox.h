/*
 * Lets processes share a held file without copying it.
 *
 * After a fork, parent and child must move one offset. So the offset goes to a cell in shared
 * memory, and both keep their placeholders. When either needs a real copy after all, it posts
 * that in a socket that both have. The cell tells the others, who each take a duplicate from there,
 * and from then on they share the kernel's offset.
 *
 * One mailbox serves many files, and lasts until each process has closed the last of them. All
 * calls need the lock.
 */
#ifndef SHIM_FD_MAILBOX_H
#define SHIM_FD_MAILBOX_H

#include <stdatomic.h>
#include <stdint.h>

struct mailbox;

struct mailbox_cell {
	_Atomic uint64_t offset; /* these two as in struct file */
	atomic_int flags;
	uint32_t message_number; /* the number of the file's message, from 1, or 0 */
};

/* Takes a new cell, and a reference on its mailbox. NULL without memory or descriptors. */
struct mailbox_cell *mailbox_new_cell(struct mailbox **out);
/* Accepts NULL. */
void mailbox_put(struct mailbox *mailbox);

/* These keep other processes from posting and fetching in between. */
void mailbox_lock(struct mailbox *mailbox);
void mailbox_unlock(struct mailbox *mailbox);

/* If this fails, the others will each make a descriptor of their own. */
void mailbox_send(struct mailbox *mailbox, struct mailbox_cell *cell, int fd);
/* Returns a close-on-exec duplicate of what was posted. -ENODATA: nothing was. */
int mailbox_receive(struct mailbox *mailbox, const struct mailbox_cell *cell);

#endif
