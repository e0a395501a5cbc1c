#include "tools/source/common/source.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "tools/util/clock.h"

#define REPEATS_MAX 8
#define RETRY_AFTER_MAX 60.0

uint64_t source_identity(const struct cs_definition *definition)
{
	const char *address = cs_definition_get(definition, CS_KEY_SOURCE, NULL);
	const char *endpoint = cs_definition_get(definition, SOURCE_KEY_ENDPOINT, NULL) ?: "";

	return cs_hash(address, strlen(address), cs_hash(endpoint, strlen(endpoint), 0));
}

double source_retry_pause(struct source_attempts *attempts, const struct source_tuning *tuning,
			  int rc, double retry_after)
{
	double backoff;

	if (rc == SOURCE_AGAIN)
		return attempts->repeats++ < REPEATS_MAX ? 0 : -1;
	if (!source_error_is_transient(rc) || attempts->failures >= tuning->retries)
		return -1;
	backoff = clock_backoff(++attempts->failures);
	return MAX(backoff, MIN(retry_after, RETRY_AFTER_MAX));
}

int source_check_seen(struct fetch *fetch, uint64_t seen)
{
	uint64_t first = 0;

	if (atomic_compare_exchange_strong(fetch->seen, &first, seen) || first == seen)
		return 0;
	return SOURCE_CHANGED;
}

uint64_t source_seen_of(const void *mark, size_t length)
{
	return cs_hash(mark, length, 0) | 1; /* those of enum cs_seen are even */
}

bool source_marks_version(const struct cs_entry *file)
{
	return file->tag_length ||
	       !((file->flags & CS_ENTRY_DECLARED) || file->mtime.tv_sec == SOURCE_UNKNOWN_TIME);
}

struct cs_entry source_entry(mode_t type)
{
	/* Listings ask for each name, and these are system calls. */
	static _Thread_local struct cs_entry common;

	if (common.mtime.tv_sec == 0)
		common = (struct cs_entry){ .mtime = { SOURCE_UNKNOWN_TIME },
					    .uid = geteuid(),
					    .gid = getegid() };
	common.mode = type | (S_ISDIR(type) ? 0755 : 0644);
	return common;
}

unsigned source_share(const struct request_queue *feed, unsigned count)
{
	return (feed->jobs + count - 1) / count;
}

void source_close(struct source *source)
{
	if (source)
		source->close(source);
}

bool source_error_is_transient(int rc)
{
	switch (-rc) {
	case EAGAIN:
	case EBUSY:
	case ECONNABORTED:
	case ECONNREFUSED:
	case ECONNRESET:
	case EHOSTDOWN:
	case EHOSTUNREACH:
	case EINTR:
	case EIO:
	case EMFILE:
	case ENETDOWN:
	case ENETRESET:
	case ENETUNREACH:
	case ENFILE:
	case ENOBUFS:
	case ENOMEM:
	case ENOTCONN:
	case EREMOTEIO:
	case ERESTART:
	case ESHUTDOWN:
	case ESTALE:
	case ETIMEDOUT:
	case EUSERS:
		return true;
	default:
		return false;
	}
}
