#include "tests/unit/index_model.h"

#include <stdlib.h>

#include "cachestore/read/index_query.h"

struct model model;

/* The names that are not removed, in the order of their keys. */
static struct key {
	uint64_t dir;
	const char *name;
	const struct model_name *modelled;
} sorted[MODEL_NAMES_MAX];
static size_t sorted_count;

struct model_name *model_add(const char *path, struct cs_entry entry)
{
	check(model.count < MODEL_NAMES_MAX);
	model.names[model.count] = (struct model_name){ .path = strdup(path), .entry = entry };
	return &model.names[model.count++];
}

void model_add_files(const char *dir, int count, size_t name_length)
{
	model_add(dir, (struct cs_entry){ .mode = S_IFDIR | 0755 });
	for (int i = 0; i < count; i++) {
		char path[PATH_MAX];
		char *name = stpcpy(stpcpy(path, dir), "/");

		for (size_t at = 0; at < name_length; at++)
			name[at] = (char)('a' + random_below(26));
		stpcpy(name + name_length, ".jpg");
		model_add(path, (struct cs_entry){ .mode = S_IFREG | 0644,
						   .size = random_below(200000),
						   .mtime = { 1700000000 + i, 7 * (long)i } });
	}
}

static uint64_t id_of(const char *dir, size_t length)
{
	char path[PATH_MAX + 1];

	snprintf(path, sizeof(path), "%s%.*s", length > 0 ? "/" : "", (int)length, dir);
	return cs_path_id(path);
}

static struct key key_of(const struct model_name *name)
{
	const char *slash = strrchr(name->path, '/');

	if (!slash)
		return (struct key){ CS_ROOT_ID, name->path, name };
	return (struct key){ id_of(name->path, slash - name->path), slash + 1, name };
}

static int compare_keys(const void *a, const void *b)
{
	const struct key *x = a, *y = b;

	if (x->dir != y->dir)
		return x->dir < y->dir ? -1 : 1;
	return strcmp(x->name, y->name);
}

void model_publish(void)
{
	sorted_count = 0;
	for (struct model_name *name = model.names; name < model.names + model.count; name++) {
		if (name->is_removed)
			continue;
		sample_add(name->path, name->entry);
		sorted[sorted_count++] = key_of(name);
	}
	qsort(sorted, sorted_count, sizeof(*sorted), compare_keys);
	sample_publish();
	for (struct model_name *name = model.names; name < model.names + model.count; name++)
		if (!name->is_removed)
			name->entry.id = sample_find(name->path).id;
}

static void check_entry(const struct cs_entry *found, const struct model_name *name)
{
	char ours[CS_RECORD_MAX], theirs[CS_RECORD_MAX];
	const size_t length = cs_entry_encode(&name->entry, ours);

	check(!name->is_removed, "%s", name->path);
	check(cs_entry_encode(found, theirs) == length && memcmp(ours, theirs, length) == 0, "%s",
	      name->path);
}

bool model_check_name(const struct cs_index *index, const struct model_name *name)
{
	struct cs_entry entry;
	char path[PATH_MAX];
	uint64_t position;
	int rc = cs_index_locate(index, name->path, &entry, &position);

	if (rc == -EBADMSG)
		return false;
	check(rc == (name->is_removed ? -ENOENT : 0), "%s: %d", name->path, rc);
	if (rc < 0)
		return true;
	check_entry(&entry, name);
	rc = cs_index_at(index, position, &entry, path);
	if (rc == -EBADMSG)
		return false;
	check(rc == 0 && strcmp(path, name->path) == 0);
	check_entry(&entry, name);
	return true;
}

static void check_step(const struct cs_scan *scan, int rc, const struct key *key)
{
	check(rc == 1, "%s: %d", key->modelled->path, rc);
	check(cs_bytes_compare(scan->name, (struct cs_bytes){ key->name, strlen(key->name) }) == 0);
	check_entry(&scan->entry, key->modelled);
}

bool model_check_listing(const struct cs_index *index, const char *dir)
{
	const uint64_t id = id_of(dir, strlen(dir));
	struct cs_scan scan;
	int rc = cs_scan_dir(&scan, index, id, 0);

	for (size_t i = 0; i < sorted_count && rc != -EBADMSG; i++) {
		if (sorted[i].dir != id)
			continue;
		/* A job's buffer is full every so often, and its next call resumes the listing. */
		if (rc == 1 && random_below(8) == 0)
			rc = cs_scan_dir(&scan, index, id, cs_scan_tell(&scan));
		if (rc == -EBADMSG)
			break;
		check_step(&scan, rc, &sorted[i]);
		rc = cs_scan_next(&scan);
	}
	check(rc == 0 || rc == -EBADMSG, "%s: %d", dir, rc);
	return rc == 0;
}

bool model_check_scan(const struct cs_index *index)
{
	char path[PATH_MAX];
	struct cs_scan scan;
	int rc = cs_scan_all(&scan, index);

	for (size_t i = 0; i < sorted_count && rc != -EBADMSG; i++) {
		check_step(&scan, rc, &sorted[i]);
		check(cs_scan_path(&scan, path) == 0 &&
		      strcmp(path, sorted[i].modelled->path) == 0);
		rc = cs_scan_next(&scan);
	}
	check(rc == 0 || rc == -EBADMSG, "%d", rc);
	return rc == 0;
}

unsigned model_check(const struct cs_index *index)
{
	unsigned refused = 0;

	for (const struct model_name *name = model.names; name < model.names + model.count;
	     name++) {
		if (!model_check_name(index, name))
			refused++;
		if (S_ISDIR(name->entry.mode) && !model_check_listing(index, name->path))
			refused++;
	}
	if (!model_check_listing(index, ""))
		refused++;
	return model_check_scan(index) ? refused : refused + 1;
}
