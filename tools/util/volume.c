/* Lists the file systems that are known to be local. Any other may need the network. */
#include "tools/util/volume.h"

#include <linux/magic.h>
#include <stddef.h>

#define ZFS_SUPER_MAGIC 0x2fc12fc1 /* ZFS is not in the kernel's headers */

bool volume_is_local(long type)
{
	static const unsigned long local_types[] = {
		BTRFS_SUPER_MAGIC, EROFS_SUPER_MAGIC_V1,  EXT4_SUPER_MAGIC,
		F2FS_SUPER_MAGIC,  OVERLAYFS_SUPER_MAGIC, SQUASHFS_MAGIC,
		TMPFS_MAGIC,	   XFS_SUPER_MAGIC,	  ZFS_SUPER_MAGIC,
	};

	for (size_t i = 0; i < sizeof(local_types) / sizeof(*local_types); i++)
		if ((unsigned long)type == local_types[i])
			return true;
	return false;
}
