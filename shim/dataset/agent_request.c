#include "shim/dataset/agent_request.h"

#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <time.h>

#include "cachestore/host/read/digest_tag.h"
#include "cachestore/host/runtime/miss_protocol.h"
#include "shim/base/log.h"
#include "shim/base/slab.h"
#include "shim/dataset/agent_socket.h"
#include "shim/dataset/warn.h"

/* To reach an agent that stays alive. The pauses between them double, to four seconds in all. */
#define ATTEMPTS 13
#define FIRST_PAUSE_NANOSECONDS 500000L
/* Lets a busy agent reach the end of its queue before those that it has answered are back. */
#define BUSY_PAUSE_NANOSECONDS 100000000L

struct exchange {
	struct cs_miss_response answer;
	size_t length;
	char question[CS_MISS_REQUEST_MAX];
};
static_assert(sizeof(struct exchange) <= SLAB_TEXT_SIZE, "it is kept off the stack");

static int write_question(struct exchange *exchange, const struct version *version, uint64_t offset,
			  bool whole)
{
	const struct dataset *dataset = version->dataset;
	const char *name = version->path + dataset->prefix_length + 1;
	struct cs_miss_request question = {
		version->entry, { 0, name, version->entry }, offset, whole, name
	};
	char *path = slab_get_text();
	int rc = path ? 0 : -ENOMEM;

	if (rc == 0 && version->entry.shard &&
	    cs_shard_find(&dataset->index, version->entry.shard, &question.source_file, path) < 0)
		rc = -EBADMSG;
	/* Each block would cost all of the shard. */
	question.whole |= cs_digest_tag_is_on(&question.source_file.file);
	if (rc == 0)
		exchange->length = cs_miss_request_encode(&question, exchange->question);
	slab_put_text(path);
	/* The version tag lies in the index, and zeros would not name the listed version. */
	return dataset_index_was_lost(dataset) ? -EIO : rc;
}

/* Seconds are counted rather than timed, so a job that is suspended with its agent loses one. */
static int await(int socket)
{
	struct timespec left = { 1 };

	for (unsigned seconds = 0; seconds < agent_timeout();) {
		const long ready = SYS(ppoll, &((struct pollfd){ socket, POLLIN }), 1, &left);

		if (ready != 0 && ready != -EINTR)
			return (int)MIN(ready, 0);
		if (ready == 0) {
			left = (struct timespec){ 1 };
			seconds++;
		}
	}
	return -ETIMEDOUT;
}

/* Returns the answer's descriptor. -EAGAIN: the agent has gone. */
static int receive(int socket, struct cs_miss_response *answer)
{
	_Alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof(int))] = "";
	struct iovec part = { answer, sizeof(*answer) };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = rights,
				  .msg_controllen = sizeof(rights) };
	int fd;

	if (SYS(recvmsg, socket, &message, MSG_CMSG_CLOEXEC) != sizeof(*answer))
		return -EAGAIN;
	if (answer->error < 0)
		return (int)answer->error;
	if (message.msg_controllen < CMSG_LEN(sizeof(fd)))
		return -EMFILE;
	memcpy(&fd, CMSG_DATA((struct cmsghdr *)rights), sizeof(fd));
	return fd;
}

static int converse(const struct dataset *dataset, struct exchange *exchange)
{
	int fd = -EINPROGRESS, socket = agent_connect(dataset);

	if (socket < 0)
		return socket;
	if (SYS(sendto, socket, exchange->question, exchange->length, MSG_NOSIGNAL) < 0)
		fd = -EAGAIN;
	while (fd == -EINPROGRESS)
		fd = await(socket) ?: receive(socket, &exchange->answer);
	SYS(close, socket);
	return fd;
}

static int converse_in_turn(const struct dataset *dataset, struct exchange *exchange)
{
	int fd;

	while ((fd = converse(dataset, exchange)) == -EBUSY)
		SYS(nanosleep, &((struct timespec){ 0, BUSY_PAUSE_NANOSECONDS }));
	return fd;
}

static int converse_patiently(const struct dataset *dataset, struct exchange *exchange)
{
	int fd = converse_in_turn(dataset, exchange);

	for (int i = 0; fd == -EAGAIN && i < ATTEMPTS; i++) {
		const long pause = FIRST_PAUSE_NANOSECONDS << i;

		SYS(nanosleep, &((struct timespec){ pause / 1000000000, pause % 1000000000 }));
		fd = converse_in_turn(dataset, exchange);
	}
	return fd;
}

static int explain(const struct version *version, struct cs_miss_response *answer, int rc)
{
	/* The name is about to pass through. */
	if (rc == -ESTALE && dataset_shows_changes(version->dataset))
		return rc;
	/* The program would have met that refusal without us. */
	if (rc == -EACCES && content_is_file_at_source(version->dataset, &version->entry))
		return rc;
	if (*answer->why)
		answer->why[sizeof(answer->why) - 1] = '\0';
	else if (rc == -ENOENT)
		stpcpy(answer->why,
		       "there is no 'larder' to fetch it, beside liblarder.so or in ../bin");
	else if (rc == -EAGAIN)
		stpcpy(answer->why,
		       "the agent that would fetch it keeps failing (does 'larder --help' run in the job's environment?)");
	else
		snprintf(answer->why, sizeof(answer->why), "no answer from the agent: %s",
			 cs_strerror(rc));
	warn_miss(version->dataset, version->path, rc, answer->why);
	return rc == -ESTALE || rc == -ENOMEM ? rc : -EIO;
}

/* A listing without version tags cannot tell that two ranges are of different files. */
static int check_seen(const struct version *version, struct cs_miss_response *answer, int fd)
{
	uint64_t first = 0;

	if (fd < 0 || !version->seen || answer->seen == 0 ||
	    atomic_compare_exchange_strong(version->seen, &first, answer->seen) ||
	    first == answer->seen)
		return fd;
	SYS(close, fd);
	stpcpy(answer->why, "it changed at the source while it was open");
	return -ESTALE;
}

static void pass_on_warning(const struct dataset *dataset, struct cs_miss_response *answer)
{
	static atomic_bool warned;

	answer->why[sizeof(answer->why) - 1] = '\0';
	if (*answer->why && !atomic_exchange(&warned, true))
		log_warn("reading '%s' from its source: %s", dataset->prefix, answer->why);
}

static int fetch(struct exchange *exchange, const struct version *version, uint64_t offset,
		 bool whole)
{
	exchange->answer = (struct cs_miss_response){ 0 };
	return write_question(exchange, version, offset, whole)
		       ?: converse_patiently(version->dataset, exchange);
}

int agent_request(const struct version *version, uint64_t offset, bool whole,
		  struct miss_range *range)
{
	struct exchange *exchange = (struct exchange *)(void *)slab_get_text();
	int fd;

	if (!exchange)
		return -ENOMEM;
	fd = fetch(exchange, version, offset, whole);
	if (fd < 0 && !whole && exchange->answer.seen == CS_SEEN_NOTHING)
		fd = fetch(exchange, version, offset, true);
	fd = check_seen(version, &exchange->answer, fd);
	*range = (struct miss_range){ exchange->answer.offset, exchange->answer.length };
	if (fd >= 0)
		pass_on_warning(version->dataset, &exchange->answer);
	else if (fd != -EMFILE && fd != -ENFILE)
		fd = explain(version, &exchange->answer, fd);
	slab_put_text((char *)exchange);
	return fd;
}
