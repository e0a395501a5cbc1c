#include "cachestore/host/runtime/run_dir.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/base/sys.h"

struct search {
	const char *cache;
	uid_t user;
	char *dir;
};

static int stop_at_users(const char *name, void *arg)
{
	const struct search *search = arg;
	struct stat st;

	cs_path(search->dir, "%s/" CS_DIR_RUN "/%s", search->cache, name);
	return sys_stat(AT_FDCWD, search->dir, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	       st.st_uid == search->user;
}

/*
 * A directory is named after its user's id. In a user namespace, as in a container without root,
 * the same user has another id, and finds the directory by its owner.
 */
static char *find_dir(char out[CS_PATH_MAX], const char *cache, uid_t user)
{
	struct search search = { cache, user, out };
	char all[CS_PATH_MAX];

	cs_path(all, "%s/" CS_DIR_RUN, cache);
	if (sys_access(cs_path(out, "%s/%u", all, user), F_OK) == 0 ||
	    cs_each_name(all, stop_at_users, &search) > 0)
		return out;
	return cs_path(out, "%s/%u", all, user);
}

char *cs_run_path_of(char out[CS_PATH_MAX], const char *cache, uid_t user, const char *name,
		     const char *suffix)
{
	char dir[CS_PATH_MAX];

	return cs_path(out, "%s/%s%s", find_dir(dir, cache, user), name, suffix);
}

char *cs_run_path(char out[CS_PATH_MAX], const char *cache, const char *name, const char *suffix)
{
	return cs_run_path_of(out, cache, sys_geteuid(), name, suffix);
}

int cs_run_dir(char out[CS_PATH_MAX], const char *cache)
{
	return cs_mkdir(cs_path(out, "%s/" CS_DIR_RUN, cache))
		       ?: cs_mkdir(find_dir(out, cache, sys_geteuid()));
}

int cs_run_fallback_dir(char out[CS_PATH_MAX])
{
	struct stat st;
	int rc;

	cs_path(out, "/tmp/larder-run-%u", sys_geteuid());
	rc = sys_stat(AT_FDCWD, out, &st, AT_SYMLINK_NOFOLLOW);
	if (rc < 0)
		return rc;
	return S_ISDIR(st.st_mode) && st.st_uid == sys_geteuid() ? 0 : -EACCES;
}

int cs_run_writable_dir(char out[CS_PATH_MAX], const char *cache)
{
	int rc;

	if (cs_run_dir(out, cache) == 0 && sys_access(out, W_OK) == 0)
		return 0;
	rc = cs_run_fallback_dir(out);
	return rc == -ENOENT ? cs_mkdir(out) ?: cs_run_fallback_dir(out) : rc;
}
