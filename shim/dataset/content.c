#include "shim/dataset/content.h"

#include <inttypes.h>
#include <linux/memfd.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/read/large.h"
#include "cachestore/host/read/reader.h"
#include "shim/base/log.h"
#include "shim/dataset/identity.h"
#include "shim/dataset/miss.h"
#include "shim/dataset/rights.h"
#include "shim/dataset/source_dir.h"
#include "shim/dataset/warn.h"
#include "shim/fd/fd_cache.h"
#include "shim/fd/private_fd.h"

#define ALL_SEALS (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE)
/* To fetch so much at once could be taken for a hang. */
#define NOTABLE_SIZE (256 << 20)

static int create_copy(const struct version *version)
{
	char name[IDENTITY_NAME_MAX];
	struct rlimit limit = { 0 };
	struct stat st;

	/* The limit covers memory files too, and passing it raises a signal. */
	if (SYS(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) == 0 &&
	    version->entry.size > limit.rlim_cur)
		return -EFBIG;
	fd_cache_close_all();
	identity_stat(&st, version->dataset, &version->entry);
	identity_name_copy(name, &st);
	log_debug("copying '%s' for the kernel", version->path);
	return SYS(memfd_create, name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

static int fill_copy(int copy, int from, uint64_t offset, uint64_t size)
{
	for (const uint64_t end = offset + size; offset < end;) {
		long n = SYS(sendfile, copy, from, &offset, end - offset);

		if (n <= 0 && n != -EINTR)
			return n == -ENOMEM || n == -ENOSPC ? -ENOMEM : -EBADMSG;
	}
	SYS(fchmod, copy, IDENTITY_COPY_MODE);
	return SYS(fcntl, copy, F_ADD_SEALS, ALL_SEALS);
}

static int reopen(int fd, int flags)
{
	char path[SYS_FD_PATH_MAX];

	return sys_open(sys_fd_path(path, fd),
			flags & (O_CLOEXEC | O_PATH | O_NONBLOCK | O_APPEND));
}

/* Reopens a filled copy read-only under the same number. Without /proc, the seals have to do. */
static int finish_copy(int copy, int rc, int flags)
{
	int reopened;

	if (rc < 0) {
		SYS(close, copy);
		return rc;
	}
	reopened = reopen(copy, flags | O_CLOEXEC);
	if (reopened >= 0) {
		SYS(dup3, reopened, copy, flags & O_CLOEXEC);
		SYS(close, reopened);
	} else {
		SYS(lseek, copy, 0, SEEK_SET);
		SYS(fcntl, copy, F_SETFD, flags & O_CLOEXEC ? FD_CLOEXEC : 0);
	}
	return copy;
}

int content_copy(const struct version *version, const struct cs_open_pack *pack, uint64_t offset,
		 int flags)
{
	int copy = create_copy(version), rc;

	if (copy < 0)
		return copy;
	critical_lock();
	rc = fill_copy(copy, pack ? cs_private_fd_get(&pack->descriptor) : -1, offset,
		       version->entry.size);
	critical_unlock();
	return finish_copy(copy, rc, flags);
}

/*
 * As content_copy(), for an extent that has its own descriptor on a pack. That has the lowest free
 * number, so the copy takes its place. The descriptor is closed on failure.
 */
static int replace_pack_with_copy(const struct version *version, const struct cs_extent *extent,
				  int flags)
{
	const int copy = create_copy(version);
	int rc = copy;

	if (copy >= 0) {
		rc = fill_copy(copy, extent->fd, extent->slot.offset, version->entry.size);
		if (rc == 0)
			rc = SYS(dup3, copy, extent->fd, O_CLOEXEC);
		SYS(close, copy);
	}
	return finish_copy(extent->fd, rc, flags);
}

static int verify(const struct content *content, const struct version *version, uint64_t expected)
{
	const struct cs_entry *entry = &version->entry;
	char *buffer = sys_allocate(CS_CHECKSUM_BLOCK);
	int rc = buffer ? 0 : -ENOMEM;
	uint64_t sum = 0;

	for (uint64_t at = 0; rc == 0 && at < entry->size; at += CS_CHECKSUM_BLOCK) {
		size_t length = MIN(entry->size - at, CS_CHECKSUM_BLOCK);

		if (content->pack)
			rc = cs_pack_read(content->pack, buffer, length, content->offset + at);
		/* The whole block is asked for, since O_DIRECT needs an aligned length. */
		else if (SYS(pread64, content->fd, buffer, CS_CHECKSUM_BLOCK, at) != (long)length)
			rc = -EBADMSG;
		sum += cs_checksum(version->dataset->stored.seed, entry->id, at, buffer, length);
	}
	if (buffer)
		SYS(munmap, buffer, CS_CHECKSUM_BLOCK);
	return rc == 0 && sum != expected ? -EBADMSG : rc;
}

bool content_is_cached(struct dataset *dataset, const struct cs_entry *entry)
{
	struct cs_slot slot;

	if (entry->size == 0)
		return true;
	return cs_reader_get_slot(&slot, &packs_cache, &dataset->slots, entry->id) == 0 &&
	       slot.pack != CS_PACK_NONE;
}

/* -ENODATA: the file is not cached. */
static int find_cached(struct content *out, const struct version *version, int flags, bool need_fd)
{
	struct cs_extent extent;
	int rc = cs_reader_open(&extent, &packs_cache, &version->dataset->slots, &version->entry,
				flags, need_fd);

	if (rc < 0)
		return rc;
	/*
	 * The program must never get a descriptor on a pack, which has other files in it. A copy
	 * takes only its own number, so it also serves when no more packs may stay open.
	 */
	if (!extent.pack && extent.slot.pack != CS_PACK_LARGE) {
		extent.fd = replace_pack_with_copy(version, &extent, flags);
		if (extent.fd < 0)
			return extent.fd;
	}
	*out = (struct content){
		.kind = extent.pack ? CONTENT_PACKED : CONTENT_LOCAL,
		.pack = extent.pack,
		.offset = extent.pack ? extent.slot.offset : 0,
		.fd = extent.fd,
	};
	if (config.verify && !(flags & O_PATH))
		rc = verify(out, version, extent.slot.checksum);
	if (rc < 0)
		cs_reader_close(&extent, &packs_cache);
	return rc;
}

static int open_source_file(const struct version *version, int flags)
{
	struct stat st;
	int fd;

	/* O_NONBLOCK, in case it has become a FIFO. */
	fd = source_dir_open(version->dataset, version->path, flags | O_NONBLOCK | O_NOCTTY);
	if (fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP)
		return source_dir_exists(version->dataset) ? -ESTALE : -EIO;
	if (fd < 0)
		return fd;
	sys_fstat(fd, &st);
	if (!cs_entry_matches(&version->entry, &st)) {
		SYS(close, fd);
		return -ESTALE;
	}
	SYS(fcntl, fd, F_SETFL, flags);
	return fd;
}

/* Other processes get the agent's copy too, so the program needs an offset of its own. */
static int open_fetched(const struct version *version, int flags)
{
	const uint64_t size = version->entry.size;
	static atomic_bool warned;
	int fd, fetched;

	if (size >= NOTABLE_SIZE && !atomic_exchange(&warned, true))
		log_warn("fetching all %" PRIu64
			 " MiB of '%s', which is not cached, for mmap, stdin or another process",
			 size >> 20, version->path);
	fetched = miss_open_whole(version);
	if (fetched < 0)
		return fetched;
	fd = size < CS_LARGE_MIN ? create_copy(version) : -EFBIG;
	if (fd >= 0)
		fd = finish_copy(fd, fill_copy(fd, fetched, 0, size), flags);
	else
		fd = reopen(fetched, flags);
	SYS(close, fetched);
	return fd >= 0 || dataset_error_is_shortage(fd) ? fd : -EIO;
}

/*
 * In a pool, even a file that the kernel could open is asked of the agent, which asks its owner.
 * False if the source is to answer, which it can also do for an agent that fails.
 */
static bool open_from_pool(struct content *out, const struct version *version, int flags,
			   bool need_fd)
{
	if (!version->dataset->pooled || (version->entry.size >= CS_LARGE_MIN && !need_fd) ||
	    !rights_permit(version->dataset, &version->entry, R_OK, true))
		return false;
	out->kind = CONTENT_LOCAL;
	out->fd = open_fetched(version, flags);
	if (out->fd == -EIO)
		version->dataset->pooled = false;
	return out->fd >= 0;
}

static int open_file(struct content *out, const struct version *version, int flags, bool need_fd)
{
	int fd;

	if (open_from_pool(out, version, flags, need_fd))
		return 0;
	fd = open_source_file(version, flags);
	/* A large one is first seen to be as listed, since it could not pass through once it is
	 * open. */
	if (fd >= 0 && version->dataset->pooled && version->entry.size >= CS_LARGE_MIN && !need_fd)
		return (int)SYS(close, fd);
	out->kind = CONTENT_SOURCE;
	out->fd = fd;
	return MIN(fd, 0);
}

static int open_source(struct content *out, const struct version *version, int flags, bool need_fd)
{
	*out = (struct content){ .kind = CONTENT_RANGED, .fd = -1, .missed = true };
	if (config.misses_fail) {
		warn_miss(version->dataset, version->path, -EIO, "LARDER_ON_MISS is 'error'");
		return -EIO;
	}
	fd_cache_close_all();
	if (content_is_file_at_source(version->dataset, &version->entry))
		return open_file(out, version, flags, need_fd);
	if (!need_fd && version->entry.size >= CS_LARGE_MIN)
		return 0;
	out->kind = CONTENT_LOCAL;
	out->fd = open_fetched(version, flags);
	return MIN(out->fd, 0);
}

int content_open_source(struct content *out, const struct version *version, int flags)
{
	return open_source(out, version, flags, true);
}

int content_open_cached(struct content *out, const struct version *version, int flags)
{
	return find_cached(out, version, flags, true);
}

/* A refusal or a shortage is what the program would have met without us, and needs no comment. */
static void warn_of_source_file(const struct version *version, int rc)
{
	if (rc == -ESTALE)
		warn_miss(version->dataset, version->path, rc,
			  "it changed or was deleted after it was listed (run the fill again)");
	else if (rc == -EIO && rights_by_mode(&version->entry, R_OK, true))
		warn_miss(version->dataset, version->path, rc,
			  "its source directory is missing, empty or failing");
}

int content_open(struct content *out, const struct version *version, int flags, bool need_fd)
{
	bool damaged;
	int rc;

	*out = (struct content){ .kind = need_fd ? CONTENT_LOCAL : CONTENT_PACKED, .fd = -1 };
	if (version->entry.size == 0) {
		out->fd = need_fd ? content_copy(version, NULL, 0, flags) : -1;
		return need_fd ? MIN(out->fd, 0) : 0;
	}

	rc = find_cached(out, version, flags, need_fd);
	if (rc == 0 || dataset_error_is_shortage(rc))
		return rc;
	if (rc != -ENODATA && catalog_is_outdated(version->catalog) && !critical_in_vfork_child())
		return SHIM_RETRY;

	log_debug("miss on '%s': opening the source's", version->path);
	/* A member of the group may not open a private pack or large file. */
	damaged = rc != -ENODATA && rc != -EFBIG && rc != -EACCES;
	if (damaged)
		warn_unreadable(version->dataset, "some files", rc);
	rc = open_source(out, version, flags, need_fd);
	if (rc == -ESTALE && catalog_is_outdated(version->catalog) && !critical_in_vfork_child())
		return SHIM_RETRY;
	if (rc == -ESTALE && dataset_shows_changes(version->dataset)) {
		out->kind = CONTENT_CHANGED;
		return 0;
	}
	if (rc < 0 && !damaged && out->kind == CONTENT_SOURCE)
		warn_of_source_file(version, rc);
	return rc < 0 && damaged && !dataset_error_is_shortage(rc) ? -EIO : rc;
}
