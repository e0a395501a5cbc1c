#include "shim/fd/mailbox.h"

#include <assert.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "cachestore/host/base/sys.h"
#include "shim/base/slab.h"
#include "shim/fd/private_fd.h"

/* A socket's default buffer takes about 270 messages. */
#define CELLS 250

struct page {
	atomic_uint cells_taken;
	atomic_uint message_count;
	struct mailbox_cell cells[CELLS];
};
static_assert(sizeof(struct page) <= 4096, "it fits the smallest page");

struct mailbox {
	unsigned refs;
	struct cs_private_fd sender, receiver;
	struct page *page;
};

/* A message of one byte, which carries a descriptor. */
struct message {
	char byte;
	struct iovec part;
	struct msghdr header;
	_Alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof(int))];
};

static struct mailbox *newest;

void mailbox_put(struct mailbox *mailbox)
{
	if (!mailbox || --mailbox->refs > 0)
		return;
	if (mailbox == newest)
		newest = NULL;
	private_fd_close(&mailbox->sender);
	private_fd_close(&mailbox->receiver);
	if (mailbox->page)
		SYS(munmap, mailbox->page, sizeof(*mailbox->page));
	slab_put(SLAB_MAILBOX, mailbox);
}

static int open_mailbox(struct mailbox *mailbox)
{
	const long page = SYS(mmap, NULL, sizeof(*mailbox->page), PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS, -1);
	int ends[2] = { -1, -1 }, rc;

	if (page < 0)
		return (int)page;
	mailbox->page = (struct page *)page;
	rc = SYS(socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends);
	if (rc < 0)
		return rc;
	rc = private_fd_adopt(&mailbox->sender, ends[0]);
	return private_fd_adopt(&mailbox->receiver, ends[1]) ?: rc;
}

static struct mailbox *create(void)
{
	struct mailbox *mailbox = slab_get(SLAB_MAILBOX, sizeof(*mailbox));

	if (!mailbox)
		return NULL;
	*mailbox = (struct mailbox){ .refs = 1 };
	if (open_mailbox(mailbox) == 0)
		return mailbox;
	mailbox_put(mailbox);
	return NULL;
}

struct mailbox_cell *mailbox_new_cell(struct mailbox **out)
{
	/*
	 * A letter keeps its file's copy alive, so newcomers do not prolong a mailbox
	 * that has one.
	 */
	unsigned number =
		newest && newest->page->message_count == 0 ? newest->page->cells_taken++ : CELLS;

	if (number < CELLS) {
		newest->refs++;
	} else {
		newest = create();
		if (!newest)
			return NULL;
		number = newest->page->cells_taken++;
	}
	*out = newest;
	return &newest->page->cells[number];
}

/* A range lock is each process's own, and ends with it. */
static void set_lock(const struct mailbox *mailbox, short type)
{
	SYS(fcntl, cs_private_fd_get(&mailbox->receiver), F_SETLKW,
	    &(struct flock){ .l_type = type });
}

void mailbox_lock(struct mailbox *mailbox)
{
	set_lock(mailbox, F_WRLCK);
}

void mailbox_unlock(struct mailbox *mailbox)
{
	set_lock(mailbox, F_UNLCK);
}

static struct cmsghdr *init_message(struct message *message)
{
	*message = (struct message){
		.part = { &message->byte, 1 },
		.header = { .msg_iov = &message->part,
			    .msg_iovlen = 1,
			    .msg_control = message->rights,
			    .msg_controllen = sizeof(message->rights) },
	};
	return (struct cmsghdr *)message->rights;
}

void mailbox_send(struct mailbox *mailbox, struct mailbox_cell *cell, int fd)
{
	struct message message;
	struct cmsghdr *rights = init_message(&message);

	rights->cmsg_len = CMSG_LEN(sizeof(fd));
	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
	message.byte = (char)(cell - mailbox->page->cells);
	if (SYS(sendmsg, cs_private_fd_get(&mailbox->sender), &message.header, MSG_NOSIGNAL) == 1)
		cell->message_number = ++mailbox->page->message_count;
}

/* A letter is only peeked at, which duplicates its descriptor and leaves it for the next. */
int mailbox_receive(struct mailbox *mailbox, const struct mailbox_cell *cell)
{
	const int receiver = cs_private_fd_get(&mailbox->receiver),
		  skipped = (int)cell->message_number - 1;
	struct message message;
	const struct cmsghdr *rights = init_message(&message);
	int fd;

	if (cell->message_number == 0)
		return -ENODATA;
	SYS(setsockopt, receiver, SOL_SOCKET, SO_PEEK_OFF, &skipped, sizeof(skipped));
	if (SYS(recvmsg, receiver, &message.header, MSG_PEEK | MSG_CMSG_CLOEXEC) != 1 ||
	    message.header.msg_controllen < CMSG_LEN(sizeof(fd)))
		return -EMFILE;
	memcpy(&fd, CMSG_DATA(rights), sizeof(fd));
	/* A kernel that cannot skip gives the first letter, which may be another file's. */
	if (message.byte == (char)(cell - mailbox->page->cells))
		return fd;
	SYS(close, fd);
	return -ENODATA;
}
