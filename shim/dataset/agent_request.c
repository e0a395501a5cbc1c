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
#define RETRIES_MAX 13
#define FIRST_PAUSE_NANOSECONDS 500000L
/* Lets a busy agent reach the end of its queue before those that it has answered are back. */
#define BUSY_PAUSE_NANOSECONDS 100000000L

struct exchange {
	struct cs_miss_response response;
	size_t length;
	char request[CS_MISS_REQUEST_MAX];
};
static_assert(sizeof(struct exchange) <= SLAB_TEXT_SIZE, "it is kept off the stack");

static int encode_request(struct exchange *exchange, const struct version *version, uint64_t offset,
			  bool whole)
{
	const struct dataset *dataset = version->dataset;
	const char *name = version->path + dataset->prefix_length + 1;
	struct cs_miss_request request = {
		version->entry, { 0, name, version->entry }, offset, whole, name
	};
	char *path = slab_get_text();
	int rc = path ? 0 : -ENOMEM;

	if (rc == 0 && version->entry.shard &&
	    cs_shard_find(&dataset->index, version->entry.shard, &request.source_file, path) < 0)
		rc = -EBADMSG;
	/* Each block would cost all of the shard. */
	request.whole |= cs_digest_tag_is_on(&request.source_file.file);
	if (rc == 0)
		exchange->length = cs_miss_request_encode(&request, exchange->request);
	slab_put_text(path);
	/* The version tag lies in the index, and zeros would not name the listed version. */
	return dataset_index_was_lost(dataset) ? -EIO : rc;
}

/* Seconds are counted rather than timed, so a job that is suspended with its agent loses one. */
static int wait_for_response(int socket)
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
static int receive_response(int socket, struct cs_miss_response *response)
{
	_Alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof(int))] = "";
	struct iovec part = { response, sizeof(*response) };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = rights,
				  .msg_controllen = sizeof(rights) };
	int fd;

	if (SYS(recvmsg, socket, &message, MSG_CMSG_CLOEXEC) != sizeof(*response))
		return -EAGAIN;
	if (response->error < 0)
		return (int)response->error;
	if (message.msg_controllen < CMSG_LEN(sizeof(fd)))
		return -EMFILE;
	memcpy(&fd, CMSG_DATA((struct cmsghdr *)rights), sizeof(fd));
	return fd;
}

static int call_once(const struct dataset *dataset, struct exchange *exchange)
{
	int fd = -EINPROGRESS, socket = agent_connect(dataset);

	if (socket < 0)
		return socket;
	if (SYS(sendto, socket, exchange->request, exchange->length, MSG_NOSIGNAL) < 0)
		fd = -EAGAIN;
	while (fd == -EINPROGRESS)
		fd = wait_for_response(socket) ?: receive_response(socket, &exchange->response);
	SYS(close, socket);
	return fd;
}

static int call_until_accepted(const struct dataset *dataset, struct exchange *exchange)
{
	int fd;

	while ((fd = call_once(dataset, exchange)) == -EBUSY)
		SYS(nanosleep, &((struct timespec){ 0, BUSY_PAUSE_NANOSECONDS }));
	return fd;
}

static int call_with_retries(const struct dataset *dataset, struct exchange *exchange)
{
	int fd = call_until_accepted(dataset, exchange);

	for (int i = 0; fd == -EAGAIN && i < RETRIES_MAX; i++) {
		const long pause = FIRST_PAUSE_NANOSECONDS << i;

		SYS(nanosleep, &((struct timespec){ pause / 1000000000, pause % 1000000000 }));
		fd = call_until_accepted(dataset, exchange);
	}
	return fd;
}

static int report_failure(const struct version *version, struct cs_miss_response *response, int rc)
{
	/* The name is about to pass through. */
	if (rc == -ESTALE && dataset_shows_changes(version->dataset))
		return rc;
	/* The program would have met that refusal without us. */
	if (rc == -EACCES && content_is_file_at_source(version->dataset, &version->entry))
		return rc;
	if (*response->why)
		response->why[sizeof(response->why) - 1] = '\0';
	else if (rc == -ENOENT)
		stpcpy(response->why,
		       "there is no 'larder' to fetch it, beside liblarder.so or in ../bin");
	else if (rc == -EAGAIN)
		stpcpy(response->why,
		       "the agent that would fetch it keeps failing (does 'larder --help' run in the job's environment?)");
	else
		snprintf(response->why, sizeof(response->why), "no answer from the agent: %s",
			 cs_strerror(rc));
	warn_miss(version->dataset, version->path, rc, response->why);
	return rc == -ESTALE || rc == -ENOMEM ? rc : -EIO;
}

/* A listing without version tags cannot tell that two ranges are of different files. */
static int check_same_version(const struct version *version, struct cs_miss_response *response,
			      int fd)
{
	uint64_t first = 0;

	if (fd < 0 || !version->seen || response->seen == 0 ||
	    atomic_compare_exchange_strong(version->seen, &first, response->seen) ||
	    first == response->seen)
		return fd;
	SYS(close, fd);
	stpcpy(response->why, "it changed at the source while it was open");
	return -ESTALE;
}

static void pass_on_warning(const struct dataset *dataset, struct cs_miss_response *response)
{
	static atomic_bool warned;

	response->why[sizeof(response->why) - 1] = '\0';
	if (*response->why && !atomic_exchange(&warned, true))
		log_warn("reading '%s' from its source: %s", dataset->prefix, response->why);
}

static int request_bytes(struct exchange *exchange, const struct version *version, uint64_t offset,
			 bool whole)
{
	exchange->response = (struct cs_miss_response){ 0 };
	return encode_request(exchange, version, offset, whole)
		       ?: call_with_retries(version->dataset, exchange);
}

int agent_request(const struct version *version, uint64_t offset, bool whole,
		  struct miss_range *range)
{
	struct exchange *exchange = (struct exchange *)(void *)slab_get_text();
	int fd;

	if (!exchange)
		return -ENOMEM;
	fd = request_bytes(exchange, version, offset, whole);
	if (fd < 0 && !whole && exchange->response.seen == CS_SEEN_NOTHING)
		fd = request_bytes(exchange, version, offset, true);
	fd = check_same_version(version, &exchange->response, fd);
	*range = (struct miss_range){ exchange->response.offset, exchange->response.length };
	if (fd >= 0)
		pass_on_warning(version->dataset, &exchange->response);
	else if (fd != -EMFILE && fd != -ENFILE)
		fd = report_failure(version, &exchange->response, fd);
	slab_put_text((char *)exchange);
	return fd;
}
