#include "tools/util/volume.h"

#include <linux/magic.h>
#include <stddef.h>

#define ZFS_SUPER_MAGIC 0x2fc12fc1

bool volume_is_local(long type)
{
	static const unsigned long kinds[] = {
		BTRFS_SUPER_MAGIC, EROFS_SUPER_MAGIC_V1,  EXT4_SUPER_MAGIC,
		F2FS_SUPER_MAGIC,  OVERLAYFS_SUPER_MAGIC, SQUASHFS_MAGIC,
		TMPFS_MAGIC,	   XFS_SUPER_MAGIC,	  ZFS_SUPER_MAGIC,
	};

	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
		if ((unsigned long)type == kinds[i])
			return true;
	return false;
}
