/*
 * The top level of a cache: its drives and its home, the names of its datasets, and the file in
 * which writers announce changes.
 */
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

/* In a dataset's name, these stand for a '+' and a '%' in its prefix. A '+' stands for a '/'. */
#define ESCAPED_PLUS "%2B"
#define ESCAPED_PERCENT "%25"
#define ESCAPE_LENGTH (sizeof("%XX") - 1)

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

/* Moves the first drive that has `name` to the front, as the home. Returns false if none has it. */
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

void cs_cache_find_home(struct cs_cache *cache)
{
	cs_drive_list_apply(cache);
	if (cache->drive_count <= 1)
		return;
	if (promote_first_with(cache, CS_FILE_CACHE))
		return;
	/* The home is lost. The next drive takes over, since it has a copy of each index. */
	promote_first_with(cache, CS_DIR_DATASETS);
}

char *cs_cache_format(char out[CS_DRIVES_MAX * CS_CACHE_PATH_MAX], const struct cs_cache *cache)
{
	char *end = stpcpy(out, cache->dir);

	for (unsigned i = 1; i < cache->drive_count; i++) {
		end = stpcpy(end, CS_DRIVE_SEPARATOR);
		end = stpcpy(end, cache->drives[i]);
	}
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
	const int fd = cs_open(cs_path(path, "%s/" CS_FILE_CACHE, cache), O_RDONLY);
	int rc;

	if (fd < 0)
		return fd;
	/* The header is checked before the size, since another version may have another size. */
	rc = cs_read_at(fd, &header, sizeof(header), 0);
	SYS(close, fd);
	if (rc == 0)
		rc = cs_header_check(&header, CS_MAGIC_CACHE, NULL);
	if (rc == 0)
		rc = cs_map((void **)out, path, sizeof(**out), prot);
	if (rc != 0)
		return rc;
	/* The limit is stored with even parity. */
	if (__builtin_parityll((*out)->size_limit) != 0) {
		SYS(munmap, *out, sizeof(**out));
		return -EBADMSG;
	}
	return 0;
}

int cs_cache_each(const char *cache, int (*visit)(const char *name, void *arg), void *arg)
{
	char path[CS_PATH_MAX];

	return cs_each_name(cs_path(path, "%s/" CS_DIR_DATASETS, cache), visit, arg);
}

void cs_cache_name_of(char name[CS_NAME_MAX], const char *prefix)
{
	char *end = name;

	for (const char *at = prefix; *at; at++) {
		/* A prefix that is too long to spell out is named by its hash. */
		if (end - name + ESCAPE_LENGTH >= CS_NAME_MAX) {
			sprintf(name, "=%016" PRIx64, cs_hash(prefix, strlen(prefix), 0));
			return;
		}
		if (*at == '+')
			end = stpcpy(end, ESCAPED_PLUS);
		else if (*at == '%')
			end = stpcpy(end, ESCAPED_PERCENT);
		else if (*at == '/')
			*end++ = '+';
		else
			*end++ = *at;
	}
	*end = '\0';
}

bool cs_cache_prefix_of(char prefix[CS_NAME_MAX], const char *name)
{
	if (name[0] != '+' || strlen(name) >= CS_NAME_MAX)
		return false;
	for (; *name; prefix++) {
		if (strncmp(name, ESCAPED_PLUS, ESCAPE_LENGTH) == 0) {
			*prefix = '+';
			name += ESCAPE_LENGTH;
		} else if (strncmp(name, ESCAPED_PERCENT, ESCAPE_LENGTH) == 0) {
			*prefix = '%';
			name += ESCAPE_LENGTH;
		} else {
			*prefix = (char)(*name == '+' ? '/' : *name);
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
	if (sys_stat(AT_FDCWD, path, &st, 0) != 0)
		return sys_geteuid();
	return st.st_uid;
}

/*
 * On overlayfs, the first open for writing copies a file out of the image, and a mapping that was
 * made before goes on showing the image's file. So a reader causes that copy before it maps the
 * file, if it has the right to.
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

/* glibc has this from 2.32 on. NOLINTNEXTLINE(readability-redundant-declaration) */
extern const char *strerrordesc_np(int error) __attribute__((weak));

const char *cs_strerror(int rc)
{
	switch (-rc) {
	case EBADMSG:
		return "a file in the cache is damaged or cut short";
	case EPROTO:
		return "unknown format version (this build reads versions 1 and 2; use a newer "
		       "Larder, or another cache)";
	default:
		/* strerror() may call malloc to translate the text, so it is the last resort. */
		if (strerrordesc_np && strerrordesc_np(-rc))
			return strerrordesc_np(-rc);
		return strerror(-rc);
	}
}
