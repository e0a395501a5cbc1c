#include "tools/source/dir/acl.h"

#include <errno.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdbool.h>
#include <sys/xattr.h>

#define ATTRIBUTE "system.posix_acl_access"
#define ENTRIES_MAX 1024 /* as on NFS */
#define ALL_BITS (ACL_READ | ACL_WRITE | ACL_EXECUTE)

struct acl {
	struct posix_acl_xattr_header header;
	struct posix_acl_xattr_entry entries[ENTRIES_MAX];
};

/*
 * Who the members are, and what other groups they are in, is not known here. So an entry that might
 * apply to one of them counts against them all.
 */
static int evaluate(const struct acl *acl, size_t count, gid_t owning_group, gid_t group)
{
	int mask = ALL_BITS, any_user = ALL_BITS, outsiders = ALL_BITS, insiders = 0;
	bool names_group = false;

	for (const struct posix_acl_xattr_entry *at = acl->entries; at < acl->entries + count;
	     at++) {
		const bool is_group = at->e_tag == ACL_GROUP || at->e_tag == ACL_GROUP_OBJ;

		if (is_group && (at->e_tag == ACL_GROUP ? at->e_id : owning_group) == group) {
			names_group = true;
			insiders |= at->e_perm;
		} else if (is_group || at->e_tag == ACL_OTHER) {
			outsiders &= at->e_perm;
		} else if (at->e_tag == ACL_USER) {
			any_user &= at->e_perm;
		} else if (at->e_tag == ACL_MASK) {
			mask = at->e_perm;
		}
	}
	return (names_group ? insiders : outsiders) & any_user & mask;
}

int acl_grants(const char *path, gid_t owning_group, gid_t group)
{
	struct acl acl;
	const ssize_t length = getxattr(path, ATTRIBUTE, &acl, sizeof(acl));

	if (length < 0)
		return errno == ENOTSUP ? -ENODATA : -errno;
	if (length <= (ssize_t)sizeof(acl.header))
		return -ENODATA;
	if (acl.header.a_version != POSIX_ACL_XATTR_VERSION)
		return -EPROTO;
	return evaluate(&acl, (length - sizeof(acl.header)) / sizeof(*acl.entries), owning_group,
			group);
}
