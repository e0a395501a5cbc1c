/*
 * Lets a parent and its children share a virtual descriptor without copying the file.
 *
 * After a fork, both processes must move one file offset. So the offset goes to a cell in shared
 * memory, and both keep their placeholders. If either has to materialize the file after all, it
 * sends the real descriptor to a socket that both have. The cell tells the others, and each of them
 * receives a duplicate from the socket. From then on they share the kernel's offset.
 *
 * A mailbox is one page of cells and one socket. It serves many files, and lasts until each process
 * has closed the last of them. Make all of these calls with the shim's lock.
 */
#ifndef SHIM_FD_MAILBOX_H
#define SHIM_FD_MAILBOX_H

#include <stdatomic.h>
#include <stdint.h>

struct mailbox;

/* What the processes share about one open file. The first two fields are as in struct file. */
struct mailbox_cell {
	_Atomic uint64_t offset;
	atomic_int flags;
	uint32_t message_number; /* which message has its descriptor, from 1; 0 if none has */
};

/*
 * Returns an unused cell, and stores a reference to its mailbox in *out. It returns NULL if the
 * process is out of memory or descriptors.
 */
struct mailbox_cell *mailbox_new_cell(struct mailbox **out);
/* Drops a reference. It accepts NULL. */
void mailbox_put(struct mailbox *mailbox);

/* Between these two calls, no other process can send to the mailbox or receive from it. */
void mailbox_lock(struct mailbox *mailbox);
void mailbox_unlock(struct mailbox *mailbox);

/* Sends a duplicate of `fd`. If that fails, the other processes each make a file of their own. */
void mailbox_send(struct mailbox *mailbox, struct mailbox_cell *cell, int fd);
/* Returns a close-on-exec duplicate of what was sent for the cell. -ENODATA: nothing was. */
int mailbox_receive(struct mailbox *mailbox, const struct mailbox_cell *cell);

#endif
