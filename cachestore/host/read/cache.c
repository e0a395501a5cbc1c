#include "cachestore/host/read/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/base/sys.h"
#include "cachestore/host/read/drive_list.h"

int cs_cache_add_drive(struct cs_cache *cache, const char *dir)
{
	for (unsigned i = 0; i < cache->drive_count; i++)
		if (strcmp(cache->drives[i], dir) == 0)
			return 0;
	if (strlen(dir) >= CS_CACHE_PATH_MAX)
		return -ENAMETOOLONG;
	if (cache->drive_count == CS_DRIVES_MAX)
		return -E2BIG;
	stpcpy(cache->drives[cache->drive_count++], dir);
	return 0;
}

bool cs_cache_dir_has(const char *dir, const char *name)
{
	char path[CS_PATH_MAX];

	return sys_access(cs_path(path, "%s/%s", dir, name), F_OK) == 0;
}

bool cs_cache_is_home(const char *dir)
{
	return cs_cache_dir_has(dir, CS_FILE_CACHE);
}

static bool promote_first_with(struct cs_cache *cache, const char *name)
{
	char home[CS_CACHE_PATH_MAX];
	unsigned drive = 0;

	while (drive < cache->drive_count && !cs_cache_dir_has(cache->drives[drive], name))
		drive++;
	if (drive == cache->drive_count)
		return false;
	stpcpy(home, cache->drives[drive]);
	memmove(cache->drives[1], cache->drives[0], drive * sizeof(*cache->drives));
	stpcpy(cache->dir, home);
	return true;
}

/* With the home lost, the next drive takes its place: that has a copy of each index. */
void cs_cache_find_home(struct cs_cache *cache)
{
	cs_drive_list_apply(cache);
	if (cache->drive_count > 1 && !promote_first_with(cache, CS_FILE_CACHE))
		promote_first_with(cache, CS_DIR_DATASETS);
}

char *cs_cache_format(char out[CS_DRIVES_MAX * CS_CACHE_PATH_MAX], const struct cs_cache *cache)
{
	char *end = stpcpy(out, cache->dir);

	for (unsigned i = 1; i < cache->drive_count; i++)
		end = stpcpy(stpcpy(end, CS_DRIVE_SEPARATOR), cache->drives[i]);
	return out;
}

int cs_cache_default(char out[CS_CACHE_PATH_MAX])
{
	const uid_t user = sys_geteuid();
	struct stat st;

	snprintf(out, CS_CACHE_PATH_MAX, "/var/tmp/larder-%u", user);
	if (sys_stat(AT_FDCWD, out, &st, AT_SYMLINK_NOFOLLOW) == 0 && st.st_uid != user)
		return -EPERM;
	return 0;
}

int cs_cache_map_file(struct cs_disk_cache **out, const char *cache, int prot)
{
	char path[CS_PATH_MAX];
	struct cs_disk_header header;
	int fd = cs_open(cs_path(path, "%s/" CS_FILE_CACHE, cache), O_RDONLY);
	int rc;

	if (fd < 0)
		return fd;
	/* The version comes first: another version's file may have another size. */
	rc = cs_read_at(fd, &header, sizeof(header), 0);
	SYS(close, fd);
	if (rc == 0)
		rc = cs_header_check(&header, CS_MAGIC_CACHE, NULL);
	if (rc == 0)
		rc = cs_map((void **)out, path, sizeof(**out), prot);
	if (rc == 0 && __builtin_parityll((*out)->size_limit)) {
		SYS(munmap, *out, sizeof(**out));
		rc = -EBADMSG;
	}
	return rc;
}

int cs_cache_each(const char *cache, int (*visit)(const char *name, void *arg), void *arg)
{
	char path[CS_PATH_MAX];

	return cs_each_name(cs_path(path, "%s/" CS_DIR_DATASETS, cache), visit, arg);
}

void cs_cache_name_of(char name[CS_NAME_MAX], const char *prefix)
{
	size_t length = 0;

	for (const char *p = prefix; *p; p++) {
		if (length + sizeof("%2B") > CS_NAME_MAX) {
			sprintf(name, "=%016" PRIx64, cs_hash(prefix, strlen(prefix), 0));
			return;
		}
		if (*p == '+' || *p == '%')
			length += sprintf(name + length, "%%%02X", *p);
		else
			name[length++] = (char)(*p == '/' ? '+' : *p);
	}
	name[length] = '\0';
}

bool cs_cache_prefix_of(char prefix[CS_NAME_MAX], const char *name)
{
	if (name[0] != '+' || strlen(name) >= CS_NAME_MAX)
		return false;
	while (*name) {
		if (strncmp(name, "%2B", 3) == 0 || strncmp(name, "%25", 3) == 0) {
			*prefix++ = name[2] == 'B' ? '+' : '%';
			name += 3;
		} else {
			*prefix++ = (char)(*name == '+' ? '/' : *name);
			name++;
		}
	}
	*prefix = '\0';
	return true;
}

uid_t cs_cache_owner_of(const char *cache, const char *name)
{
	char path[CS_PATH_MAX];
	struct stat st;

	cs_path(path, "%s/" CS_DIR_DATASETS "/%s", cache, name);
	return sys_stat(AT_FDCWD, path, &st, 0) == 0 ? st.st_uid : sys_geteuid();
}

/*
 * On overlayfs, the first writer of a file that came with the image gets a copy of it, which an
 * earlier mapping does not follow. So a reader has that copy made first, if it may.
 */
static void force_copy_up(const char *path)
{
	const int fd = cs_open(path, O_RDWR);

	if (fd >= 0)
		SYS(close, fd);
}

int cs_watch_attach(struct cs_watch *watch, const char *cache)
{
	struct cs_disk_cache *file;
	char path[CS_PATH_MAX];
	struct stat st;
	int rc;

	rc = sys_stat(AT_FDCWD, cs_path(path, "%s/" CS_FILE_CACHE, cache), &st, 0);
	if (rc < 0)
		return rc;
	if (watch->file && st.st_dev == watch->dev && st.st_ino == watch->ino)
		return 0;
	force_copy_up(path);
	rc = cs_cache_map_file(&file, cache, PROT_READ);
	if (rc != 0)
		return rc;
	watch->dev = st.st_dev;
	watch->ino = st.st_ino;
	watch->file = file;
	return 1;
}

uint64_t cs_watch_count(const struct cs_watch *watch)
{
	const struct cs_disk_cache *file = watch->file;

	return file ? file->changes : 0;
}

/* From glibc 2.32 on. NOLINTNEXTLINE(readability-redundant-declaration) */
extern const char *strerrordesc_np(int error) __attribute__((weak));

const char *cs_strerror(int rc)
{
	switch (-rc) {
	case EBADMSG:
		return "a file in the cache is damaged or cut short";
	case EPROTO:
		return "unknown format version (this build reads version 1; use a newer Larder, "
		       "or another cache)";
	default:
		/* strerror() may allocate, to translate. */
		if (strerrordesc_np && strerrordesc_np(-rc))
			return strerrordesc_np(-rc);
		return strerror(-rc);
	}
}
