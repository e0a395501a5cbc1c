/* Parses the kernel's files about memory: those in /proc, and those of the memory cgroups. */
#include "cachestore/host/base/memory_limit.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cachestore/host/base/mountinfo.h"
#include "cachestore/host/base/sys.h"

#define UNLIMITED UINT64_MAX
#define KIB 1024

/* The figures that are read, each from a line that starts with its name. */
enum figure {
	FIGURE_LIMIT,
	FIGURE_AVAILABLE,
	FIGURE_ACTIVE_FILE,
	FIGURE_INACTIVE_FILE,
	FIGURE_MAPPED, /* includes the shared memory that is mapped */
	FIGURE_SHARED,
	FIGURE_COUNT
};

static const char *const host_names[FIGURE_COUNT] = {
	[FIGURE_LIMIT] = "MemTotal:",
	[FIGURE_AVAILABLE] = "MemAvailable:",
	[FIGURE_MAPPED] = "Mapped:",
	[FIGURE_SHARED] = "Shmem:",
};

/* This limit is the lowest among the ancestors, even those that a container cannot see. */
static const char *const v1_names[FIGURE_COUNT] = {
	[FIGURE_LIMIT] = "hierarchical_memory_limit",
	[FIGURE_ACTIVE_FILE] = "total_active_file",
	[FIGURE_INACTIVE_FILE] = "total_inactive_file",
	[FIGURE_MAPPED] = "total_mapped_file",
	[FIGURE_SHARED] = "total_shmem",
};

static const char *const v2_names[FIGURE_COUNT] = {
	[FIGURE_ACTIVE_FILE] = "active_file",
	[FIGURE_INACTIVE_FILE] = "inactive_file",
	[FIGURE_MAPPED] = "file_mapped",
	[FIGURE_SHARED] = "shmem",
};

struct figures {
	const char *const *names;
	uint64_t values[FIGURE_COUNT];
};

struct cgroup_search {
	struct cs_cgroup *cgroup;
	char path[CS_PATH_MAX]; /* of the cgroup, from the root of its hierarchy or namespace */
};

/* Whether a list with commas between its items has the item "memory". */
static bool lists_memory(const char *list)
{
	for (;;) {
		const size_t length = strcspn(list, ",");

		if (length == strlen("memory") && memcmp(list, "memory", length) == 0)
			return true;
		if (list[length] == '\0')
			return false;
		list += length + 1;
	}
}

/* A line is NUMBER:CONTROLLERS:PATH. Version 2 has the memory unless a line of version 1 has. */
static int parse_membership(char *line, void *arg)
{
	struct cgroup_search *search = arg;
	const char *controllers;

	strsep(&line, ":");
	controllers = strsep(&line, ":");
	if (!line || (*controllers && !lists_memory(controllers)))
		return 0;
	search->cgroup->version = *controllers ? 1 : 2;
	cs_path(search->path, "%s", line);
	return search->cgroup->version == 1;
}

static bool is_memory_mount(const struct cs_mountinfo *mount, int version)
{
	if (version == 2)
		return strcmp(mount->type, "cgroup2") == 0;
	return strcmp(mount->type, "cgroup") == 0 && lists_memory(mount->options);
}

/*
 * A container may have only its own part of the hierarchy. A later mount may hide an earlier one.
 */
static int match_mount(const struct cs_mountinfo *mount, void *arg)
{
	struct cgroup_search *search = arg;
	const bool is_whole = strcmp(mount->root, "/") == 0;
	const char *below = search->path;

	if (!is_memory_mount(mount, search->cgroup->version))
		return 0;
	if (!is_whole && !cs_path_within(search->path, mount->root))
		return 0;
	if (!is_whole)
		below += strlen(mount->root);
	cs_path(search->cgroup->dir, "%s%s", mount->point, strcmp(below, "/") == 0 ? "" : below);
	search->cgroup->mount_length = strlen(mount->point);
	return 0;
}

void cs_cgroup_find(struct cs_cgroup *out, const char *proc, char buffer[CS_LINE_MAX])
{
	struct cgroup_search search = { .cgroup = out };
	char path[CS_PATH_MAX];

	*out = (struct cs_cgroup){ 0 };
	cs_lines_each(cs_path(path, "%s/thread-self/cgroup", proc), buffer, parse_membership,
		      &search);
	/* A cgroup outside the process's namespace has a path that starts with "/..". */
	if (search.path[0] != '/' || cs_path_within(search.path, "/.."))
		return;
	cs_mountinfo_each_in(cs_path(path, "%s/thread-self/mountinfo", proc), buffer, match_mount,
			     &search);
}

static int parse_figure(char *line, void *arg)
{
	struct figures *figures = arg;
	const char *name = strsep(&line, " ");

	for (int i = 0; line && i < FIGURE_COUNT; i++) {
		if (!figures->names[i] || strcmp(figures->names[i], name) != 0)
			continue;
		figures->values[i] = strtoull(line, NULL, 10);
		if (strstr(line, "kB"))
			figures->values[i] *= KIB;
	}
	return 0;
}

static int parse_number(char *line, void *number)
{
	if (*line >= '0' && *line <= '9')
		*(uint64_t *)number = strtoull(line, NULL, 10);
	return 1;
}

/* Returns UNLIMITED if the file is missing, or says "max". */
static uint64_t read_number(const char *dir, const char *name, char buffer[CS_LINE_MAX])
{
	uint64_t number = UNLIMITED;
	char path[CS_PATH_MAX];

	cs_lines_each(cs_path(path, "%s/%s", dir, name), buffer, parse_number, &number);
	return number;
}

static int read_figures(struct figures *figures, const char *dir, const char *name,
			char buffer[CS_LINE_MAX])
{
	char path[CS_PATH_MAX];

	return cs_lines_each(cs_path(path, "%s/%s", dir, name), buffer, parse_figure, figures);
}

/* The kernel's figures are not all of one moment, so a part may seem larger than the whole. */
static uint64_t minus(uint64_t whole, uint64_t part)
{
	return whole > part ? whole - part : 0;
}

static uint64_t mapped_files(const struct figures *figures)
{
	return minus(figures->values[FIGURE_MAPPED], figures->values[FIGURE_SHARED]);
}

/* The kernel evicts at memory.high just as it does at memory.max. */
static uint64_t read_v2_limit(const char *dir, char buffer[CS_LINE_MAX])
{
	const uint64_t max = read_number(dir, "memory.max", buffer);
	const uint64_t high = read_number(dir, "memory.high", buffer);

	return MIN(max, high);
}

/* Returns false if the cgroup has no limit below `host_size`, or cannot be read. */
static bool measure_cgroup(struct cs_memory *out, const char *dir, int version, uint64_t host_size,
			   char buffer[CS_LINE_MAX])
{
	struct figures figures = { .names = version == 1 ? v1_names : v2_names };
	uint64_t *values = figures.values;
	uint64_t usage, evictable;
	struct stat st;

	if (version == 2)
		values[FIGURE_LIMIT] = read_v2_limit(dir, buffer);
	if (values[FIGURE_LIMIT] >= host_size)
		return false;
	if (read_figures(&figures, dir, "memory.stat", buffer) < 0)
		return false;
	if (values[FIGURE_LIMIT] == 0 || values[FIGURE_LIMIT] >= host_size)
		return false;
	usage = read_number(dir, version == 1 ? "memory.usage_in_bytes" : "memory.current", buffer);
	if (usage == UNLIMITED || sys_stat(AT_FDCWD, dir, &st, 0) < 0)
		return false;
	evictable = values[FIGURE_ACTIVE_FILE] + values[FIGURE_INACTIVE_FILE];
	*out = (struct cs_memory){
		.limit = values[FIGURE_LIMIT],
		.id = st.st_ino,
		.room = minus(values[FIGURE_LIMIT], minus(usage, evictable)),
		.mapped = mapped_files(&figures),
	};
	return true;
}

/* Of equal limits the ancestor's counts, since all the processes below it share that memory. */
static void tighten(struct cs_memory *memory, const struct cs_memory *ancestor)
{
	if (ancestor->limit <= memory->limit) {
		memory->limit = ancestor->limit;
		memory->id = ancestor->id;
	}
	if (ancestor->room <= memory->room) {
		memory->room = ancestor->room;
		memory->mapped = ancestor->mapped;
	}
}

static void apply_cgroups(struct cs_memory *memory, const struct cs_cgroup *cgroup,
			  char buffer[CS_LINE_MAX])
{
	const uint64_t host_size = memory->limit;
	char dir[CS_PATH_MAX];

	cs_path(dir, "%s", cgroup->dir);
	while (*dir && strlen(dir) >= cgroup->mount_length) {
		struct cs_memory level;

		if (measure_cgroup(&level, dir, cgroup->version, host_size, buffer))
			tighten(memory, &level);
		else if (cgroup->version == 1)
			return; /* no ancestor has a limit either */
		*strrchr(dir, '/') = '\0';
	}
}

int cs_memory_measure(struct cs_memory *out, const char *proc, const struct cs_cgroup *cgroup,
		      char buffer[CS_LINE_MAX])
{
	struct figures host = { .names = host_names, .values[FIGURE_AVAILABLE] = UNLIMITED };
	const int rc = read_figures(&host, proc, "meminfo", buffer);

	if (rc < 0)
		return rc;
	if (host.values[FIGURE_AVAILABLE] == UNLIMITED)
		return -ENODATA;
	*out = (struct cs_memory){
		.limit = host.values[FIGURE_LIMIT],
		.room = host.values[FIGURE_AVAILABLE],
		.mapped = mapped_files(&host),
	};
	apply_cgroups(out, cgroup, buffer);
	return 0;
}
