#include "shim/map.h"

#include <linux/memfd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/pack.h"
#include "shim/backing.h"
#include "shim/pool.h"

struct mapping {
	void *address;
	size_t length;
	int protection, flags;
	off_t offset;
};

static atomic_bool has_mapped_a_pack;

static size_t whole_pages(size_t length)
{
	return roundup(length, (size_t)getpagesize());
}

static long map_descriptor(const struct mapping *mapping, int fd)
{
	return SYS(mmap, mapping->address, mapping->length, mapping->protection, mapping->flags, fd,
		   mapping->offset);
}

static long map_and_close(const struct mapping *mapping, int fd)
{
	long address;

	if (fd < 0)
		return fd == -EBADMSG ? fd : -ENOMEM;
	address = map_descriptor(mapping, fd);
	SYS(close, fd);
	return address;
}

/* Call with the lock. `extent` is the file's size in whole pages. */
static long map_pack(struct file *file, const struct mapping *mapping, size_t extent)
{
	struct mapping part = *mapping;
	long reserved = 0, address;

	/* Touching what has been cut off a pack would be SIGBUS. */
	if (!pack_reaches(file->pack, file->pack_offset + extent, true))
		return -EBADMSG;
	part.offset += (off_t)file->pack_offset;
	/* Past a file's last page a mapping must fault, as one of an empty file does everywhere. */
	if (mapping->length > extent - mapping->offset) {
		reserved = map_and_close(mapping, SYS(memfd_create, "larder-end", MFD_CLOEXEC));
		if (reserved < 0)
			return reserved;
		part.address = (void *)reserved;
		part.length = extent - mapping->offset;
		part.flags = (part.flags & ~MAP_FIXED_NOREPLACE) | MAP_FIXED;
	}
	has_mapped_a_pack = true;
	address = map_descriptor(&part, own_fd(&file->pack->own));
	if (address < 0 && reserved)
		SYS(munmap, reserved, mapping->length);
	return address;
}

static long map_held(struct file *file, int fd, const struct mapping *mapping)
{
	const size_t extent = whole_pages(file->version.entry.size);
	const int type = mapping->flags & MAP_TYPE;
	long address;

	if (mapping->length == 0 || mapping->offset % getpagesize() != 0)
		return -EINVAL;
	if ((type == MAP_SHARED || type == MAP_SHARED_VALIDATE) &&
	    (mapping->protection & PROT_WRITE))
		return -EACCES;
	if (file_is_dir(file))
		return -ENODEV;
	if (file->ranged)
		return backing_escape(fd) ?: SHIM_PASS;
	/* Not an anonymous copy, which MADV_DONTNEED would turn to zeros. */
	if (!file->pack || file->pack->alignment % getpagesize() != 0 ||
	    (size_t)mapping->offset >= extent)
		return map_and_close(mapping, content_copy(&file->version, file->pack,
							   file->pack_offset, O_CLOEXEC));
	guard_lock();
	address = map_pack(file, mapping, extent);
	guard_unlock();
	return address;
}

long map_file(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	const struct mapping mapping = { address, length, protection, flags, offset };
	struct file *file = flags & MAP_ANONYMOUS ? NULL : backing_get(fd);
	long rc = file_is_held(file) ? map_held(file, fd, &mapping) : SHIM_PASS;

	if (rc == -EBADMSG)
		rc = backing_recover(file, (int)rc) ?: SHIM_PASS;
	file_put(file);
	return rc;
}

/* Whether the mapping at `address` is of a pack, by a line of /proc/self/maps; -1 to read on. */
static int judge_line(const char *line, uintptr_t address)
{
	char *dash;
	uintptr_t start = strtoul(line, &dash, 16);

	if (address < start)
		return 0;
	return address < strtoul(dash + 1, NULL, 16) ? cs_pack_is_path(line) : -1;
}

static bool scan_maps(int fd, char *buffer, uintptr_t address)
{
	size_t kept = 0;

	for (long n; (n = SYS(read, fd, buffer + kept, POOL_TEXT_SIZE - kept)) > 0;) {
		char *line = buffer, *limit = buffer + kept + n;

		for (char *end; (end = memchr(line, '\n', limit - line)); line = end + 1) {
			int verdict;

			*end = '\0';
			verdict = judge_line(line, address);
			if (verdict >= 0)
				return verdict;
		}
		kept = limit - line;
		memmove(buffer, line, kept);
	}
	return false;
}

/* The kernel is asked, since a list of our own would mean following every munmap. */
long map_check_resize(const void *address, size_t old_length, size_t new_length)
{
	char *buffer;
	bool overruns;
	int fd;

	if (!has_mapped_a_pack || whole_pages(new_length) <= whole_pages(old_length))
		return SHIM_PASS;
	fd = sys_open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
	buffer = pool_get_text();
	overruns = fd >= 0 && buffer ? scan_maps(fd, buffer, (uintptr_t)address) : fd != -ENOENT;
	pool_put_text(buffer);
	if (fd >= 0)
		SYS(close, fd);
	return overruns ? -ENOMEM : SHIM_PASS;
}
