/* Evaluates a POSIX ACL for a whole group, from the extended attribute in which Linux gives it. */
#include "tools/source/dir/acl.h"

#include <errno.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdbool.h>
#include <sys/xattr.h>

#define ATTRIBUTE "system.posix_acl_access"
#define ENTRIES_MAX 1024 /* the limit on NFS */
#define ALL_BITS (ACL_READ | ACL_WRITE | ACL_EXECUTE)

struct acl {
	struct posix_acl_xattr_header header;
	struct posix_acl_xattr_entry entries[ENTRIES_MAX];
};

static bool is_group_entry(const struct posix_acl_xattr_entry *entry)
{
	return entry->e_tag == ACL_GROUP || entry->e_tag == ACL_GROUP_OBJ;
}

/*
 * It is not known here which users are in the group, or what other groups they are in. So an entry
 * that might apply to any one of them limits what they all get.
 */
static int evaluate(const struct acl *acl, size_t count, gid_t owning_group, gid_t group)
{
	int for_group = 0;	   /* what the entries for this group allow */
	int for_others = ALL_BITS; /* what all other groups, and everyone else, are allowed */
	int for_users = ALL_BITS;  /* what all named users are allowed */
	int mask = ALL_BITS;
	bool has_group_entry = false;

	for (size_t i = 0; i < count; i++) {
		const struct posix_acl_xattr_entry *entry = &acl->entries[i];
		const gid_t id = entry->e_tag == ACL_GROUP ? entry->e_id : owning_group;

		if (is_group_entry(entry) && id == group) {
			has_group_entry = true;
			for_group |= entry->e_perm;
		} else if (is_group_entry(entry) || entry->e_tag == ACL_OTHER) {
			for_others &= entry->e_perm;
		} else if (entry->e_tag == ACL_USER) {
			for_users &= entry->e_perm;
		} else if (entry->e_tag == ACL_MASK) {
			mask = entry->e_perm;
		}
	}
	if (!has_group_entry)
		for_group = for_others;
	return for_group & for_users & mask;
}

int acl_grants(const char *path, gid_t owning_group, gid_t group)
{
	struct acl acl;
	const ssize_t length = getxattr(path, ATTRIBUTE, &acl, sizeof(acl));
	size_t count;

	if (length < 0)
		return errno == ENOTSUP ? -ENODATA : -errno;
	if (length <= (ssize_t)sizeof(acl.header))
		return -ENODATA;
	if (acl.header.a_version != POSIX_ACL_XATTR_VERSION)
		return -EPROTO;
	count = (length - sizeof(acl.header)) / sizeof(*acl.entries);
	return evaluate(&acl, count, owning_group, group);
}
