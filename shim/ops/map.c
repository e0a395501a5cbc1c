#include "shim/ops/map.h"

#include <linux/memfd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/base/lines.h"
#include "cachestore/host/read/pack.h"
#include "shim/base/slab.h"
#include "shim/file/materialize.h"
#include "shim/file/refresh.h"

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
	if (cs_pack_measure(&packs_cache, file->pack) < file->pack_offset + extent)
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
	address = map_descriptor(&part, cs_private_fd_get(&file->pack->descriptor));
	if (address < 0 && reserved)
		SYS(munmap, reserved, mapping->length);
	return address;
}

/* SHIM_PASS if the source does not have that version. */
static long map_source(const struct file *file, const struct mapping *mapping)
{
	long address;
	int fd;

	if (!file->lock_fd.fd || file->lock_is_local) {
		fd = materialize_open_source(file);
		return fd < 0 ? SHIM_PASS : map_and_close(mapping, fd);
	}
	/* The close of a second descriptor would end the file's range locks. */
	critical_lock();
	address = map_descriptor(mapping, cs_private_fd_get(&file->lock_fd));
	critical_unlock();
	return address;
}

static long map_virtual(struct file *file, int fd, const struct mapping *mapping)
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
		return materialize_fd(fd) ?: SHIM_PASS;
	/* A shared mapping of a small live file is to show what others write. */
	if (type != MAP_PRIVATE && file_is_cached_live(file) &&
	    (address = map_source(file, mapping)) != SHIM_PASS)
		return address;
	/* Not an anonymous copy, which MADV_DONTNEED would turn to zeros. */
	if (!file->pack || file->pack->alignment % getpagesize() != 0 ||
	    (size_t)mapping->offset >= extent)
		return map_and_close(mapping, content_copy(&file->version, file->pack,
							   file->pack_offset, O_CLOEXEC));
	critical_lock();
	address = map_pack(file, mapping, extent);
	critical_unlock();
	return address;
}

long map_file(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	const struct mapping mapping = { address, length, protection, flags, offset };
	struct file *file = flags & MAP_ANONYMOUS ? NULL : refresh_get(fd);
	long rc = file_is_virtual(file) ? map_virtual(file, fd, &mapping) : SHIM_PASS;

	if (file && file->state == FILE_WRITER && (flags & MAP_TYPE) != MAP_PRIVATE)
		file->is_mapped = true;
	if (rc == -EBADMSG)
		rc = materialize_recover(file, (int)rc) ?: SHIM_PASS;
	file_put(file);
	return rc;
}

enum maps_result {
	MAPS_CONTINUE,
	MAPS_IS_PACK,
	MAPS_IS_NOT_PACK,
};

/* Takes a line of /proc/self/maps, which has the mappings in order. */
static int check_maps_line(char *line, void *address)
{
	char *dash;
	const uintptr_t start = strtoul(line, &dash, 16);

	if ((uintptr_t)address < start)
		return MAPS_IS_NOT_PACK;
	if ((uintptr_t)address >= strtoul(dash + 1, NULL, 16))
		return MAPS_CONTINUE;
	return cs_pack_is_path(line) ? MAPS_IS_PACK : MAPS_IS_NOT_PACK;
}

/* The kernel is asked, since a list of our own would mean following every munmap. */
static bool may_map_a_pack(const void *address)
{
	char *buffer;
	int rc = -ENOMEM;

	if (!has_mapped_a_pack)
		return false;
	buffer = slab_get_text();
	critical_enter();
	if (buffer)
		rc = cs_lines_each("/proc/thread-self/maps", buffer, check_maps_line,
				   (void *)address);
	critical_leave();
	slab_put_text(buffer);
	return rc == MAPS_IS_PACK || (rc < 0 && rc != -ENOENT);
}

long map_check_resize(const void *address, size_t old_length, size_t new_length)
{
	const bool grows = whole_pages(new_length) > whole_pages(old_length);

	return grows && may_map_a_pack(address) ? -ENOMEM : SHIM_PASS;
}

long map_check_rearrange(const void *address)
{
	return may_map_a_pack(address) ? -EINVAL : SHIM_PASS;
}
