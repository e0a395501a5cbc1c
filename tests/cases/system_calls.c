/* The less usual system calls that take a path or a descriptor, made through syscall(). */
#include <linux/sched.h>
#include <poll.h>
#include <signal.h>
#include <sys/fanotify.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "tests/cases/cases.h"

SIZED_CASE(a_file_is_always_ready_to_be_read)
{
	struct pollfd polled = { open_sample(size), POLLIN };
	int selected = open_sample(size);
	struct timespec none = { 0 };
	fd_set set;

	CHECK_EQ(syscall(SYS_ppoll, &polled, 1L, &none, NULL, 8L), 1);
	CHECK_EQ(polled.revents, POLLIN);
	FD_ZERO(&set);
	FD_SET(selected, &set);
	CHECK_EQ(syscall(SYS_pselect6, selected + 1L, &set, NULL, NULL, &none, NULL), 1);
	CHECK(reads_whole(selected, size));
}

SIZED_CASE(a_file_can_be_synced_and_its_cached_pages_counted)
{
	unsigned long range[2] = { 0 }, counts[5];
	int fd = open_sample(size);

	MUST(syscall(SYS_sync_file_range, fd, 0L, 0L, 0L));
	NEEDS_CALL(NR_CACHESTAT);
	/* Recent kernels keep the counts from one who may not write the file. */
	CHECK(syscall(NR_CACHESTAT, fd, range, counts, 0L) == 0 || errno == EPERM);
	CHECK(reads_whole(fd, size));
}

SIZED_CASE(a_child_of_clone3_shares_the_offset)
{
	struct clone_args arguments = { .exit_signal = SIGCHLD };
	int fd = open_sample(size);
	pid_t child;

	NEEDS(syscall(NR_CLONE3, NULL, 0L) < 0 && errno != ENOSYS);
	child = MUST(syscall(NR_CLONE3, &arguments, sizeof(arguments)));
	if (child == 0)
		_exit(!reads(fd, size, 0, 100));
	CHECK_EQ(exit_status(child), 0);
	CHECK(reads(fd, size, 100, 100));
}

SIZED_CASE(a_descriptor_in_a_batch_of_messages_arrives_whole)
{
	_Alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof(int))] = "";
	struct mmsghdr batch = { { .msg_iov = &(struct iovec){ &(char){ 0 }, 1 },
				   .msg_iovlen = 1,
				   .msg_control = rights,
				   .msg_controllen = sizeof(rights) } };
	struct cmsghdr *header = CMSG_FIRSTHDR(&batch.msg_hdr);
	int fd = open_sample(size), ends[2];

	*header = (struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(header), &fd, sizeof(fd));
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	CHECK_EQ(syscall(SYS_sendmmsg, ends[0], &batch, 1L, 0L), 1);
	CHECK_EQ(recvmsg(ends[1], &batch.msg_hdr, 0), 1);
	memcpy(&fd, CMSG_DATA(header), sizeof(fd));
	CHECK(reads_whole(fd, size));
}

CASE(a_name_can_be_watched_and_asked_for_its_handle)
{
	struct file_handle handle = { 0 };
	int watches = MUST(inotify_init()), dir = open_directory("dir"), mount;

	MUST(syscall(SYS_inotify_add_watch, watches, at("dir/file"), IN_MODIFY));
	CHECK_FAILS(syscall(SYS_inotify_add_watch, watches, at("missing"), IN_MODIFY), ENOENT);
	CHECK_EQ(syscall(SYS_name_to_handle_at, dir, "file", &handle, &mount, 0L), -1);
	CHECK(errno == EOVERFLOW || errno == EOPNOTSUPP);
}

CASE(extended_attributes_can_be_asked_for_from_a_directory)
{
	const struct attribute_value none = { 0 };
	int dir = open_directory("links"), fd = open_sample(SMALL);

	NEEDS_CALL(NR_GETXATTRAT);
	CHECK_FAILS(syscall(NR_GETXATTRAT, dir, "file", 0L, "user.a", &none, sizeof(none)),
		    ENODATA);
	CHECK_FAILS(syscall(NR_GETXATTRAT, fd, NULL, AT_EMPTY_PATH, "user.a", &none, sizeof(none)),
		    ENODATA);
	CHECK_FAILS(syscall(NR_LISTXATTRAT, dir, "dangling", 0L, NULL, 0L), ENOENT);
	MUST(syscall(NR_LISTXATTRAT, dir, "dangling", AT_SYMLINK_NOFOLLOW, NULL, 0L));
}

CASE(the_flags_of_a_file_are_given_or_are_not_supported)
{
	unsigned long attributes[3];
	int dir = open_directory("links");

	NEEDS_CALL(NR_FILE_GETATTR);
	CHECK(syscall(NR_FILE_GETATTR, dir, "file", attributes, sizeof(attributes), 0L) == 0 ||
	      errno == EOPNOTSUPP);
	CHECK_FAILS(syscall(NR_FILE_GETATTR, dir, "dangling", attributes, sizeof(attributes), 0L),
		    ENOENT);
}

CASE(a_tree_is_opened_by_a_path_that_leaves_through_a_link)
{
	NEEDS_CALL(NR_OPEN_TREE);
	CHECK(same_file(fstat_of(MUST(syscall(NR_OPEN_TREE, open_directory("links"), "out", 0L))),
			stat_of(text("%s2", root))));
}

CASE(a_directory_can_be_named_in_a_landlock_rule)
{
	const unsigned long read_dir = 1 << 3, path_beneath = 1;
	const struct {
		unsigned long rights;
		int fd;
	} rule = { read_dir, MUST(open(at("dir"), O_PATH)) };
	int rules = syscall(NR_LANDLOCK_CREATE_RULESET, &read_dir, sizeof(read_dir), 0L);

	NEEDS(rules >= 0);
	MUST(syscall(NR_LANDLOCK_ADD_RULE, rules, path_beneath, &rule, 0L));
}

CASE(fanotify_marks_what_a_descriptor_or_a_path_through_a_link_names)
{
	int group = fanotify_init(FAN_CLASS_NOTIF, O_RDONLY), links = open_directory("links");

	NEEDS(group >= 0);
	MUST(fanotify_mark(group, FAN_MARK_ADD, FAN_OPEN, links, "out/note"));
	MUST(fanotify_mark(group, FAN_MARK_ADD, FAN_OPEN, links, NULL));
}

/* The file has five pages at most, so the ninth is another file's or nobody's. */
CASE(a_mapping_that_is_rearranged_never_shows_a_neighbour)
{
	const long page = MEMORY_PAGE;
	void *data = MUST(mmap(NULL, page, PROT_READ, MAP_SHARED, open_sample(ALIGNED), 0));
	int ends[2];

	MUST(pipe(ends));
	if (syscall(SYS_remap_file_pages, data, page, 0L, 8L, 0L) == 0)
		CHECK_FAILS(write(ends[1], data, 1), EFAULT);
	else
		CHECK(holds(data, ALIGNED, 0, PAGE));
}
