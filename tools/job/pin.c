/*
 * A pin is a lock on a dataset's index, and lasts while any process has its descriptor open. The
 * job inherits those descriptors, and a variable that tells its shim which index to use for each
 * dataset. See cachestore/host/read/pin.h.
 */
#include "tools/job/pin.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/read/pin.h"
#include "cachestore/host/read/source.h"
#include "cachestore/host/runtime/dirty_set.h"
#include "tools/dataset/locate.h"
#include "tools/util/report.h"

/* Inherited descriptors start here, above the numbers that shell scripts choose for themselves. */
#define FIRST_INHERITED_FD 100
/* This many pins fit in one variable, which the kernel limits to 128 KiB. */
#define PINS_MAX 2048

struct pins {
	struct cs_cache cache;
	const char *inherited; /* the pins of the job that this launch is inside, or "" */
	size_t count;
	char words[PINS_MAX * CS_PIN_WORD_LENGTH + 1]; /* the new value of CS_PIN_VARIABLE */
};

/*
 * Replaces `fd` with a duplicate that stays open through exec. A negative `fd` is taken for the
 * error of a failed open, and is returned.
 */
static int keep_open_for_job(int fd)
{
	int copy, rc;

	if (fd < 0)
		return fd;
	copy = fcntl(fd, F_DUPFD, FIRST_INHERITED_FD);
	/* The limit on descriptors may be too low for that. */
	if (copy < 0)
		copy = fcntl(fd, F_DUPFD, STDERR_FILENO + 1);
	rc = copy < 0 ? -errno : 0;
	close(fd);
	return rc;
}

/*
 * Keeps the dirty marks of an in-place dataset for as long as the job runs. A fill drops a mark
 * once it has listed that name again, but the pinned index would still have the old file.
 */
static void keep_dirty_marks(const struct cs_dataset *dataset, const char *prefix)
{
	struct cs_dirty_set dirty;

	if (!cs_definition_is_in_place(&dataset->definition))
		return;
	if (cs_dirty_set_open(&dirty, dataset->cache->dir, prefix, false) < 0)
		return;
	keep_open_for_job(cs_dirty_set_lock(&dirty));
	cs_dirty_set_close(&dirty);
}

static int pin_index(struct pins *pins, const struct cs_dataset *dataset, const char *name)
{
	/* A launch inside a pinned job keeps that job's snapshot. 0 stands for the latest. */
	const uint64_t snapshot_id = cs_pin_find(pins->inherited, name);
	struct cs_index index;
	int rc = keep_open_for_job(cs_pin_open(&index, dataset, snapshot_id));

	if (rc == 0) {
		cs_pin_format(pins->words + pins->count * CS_PIN_WORD_LENGTH, name,
			      index.snapshot_id);
		pins->count++;
	}
	cs_index_close(&index);
	return rc;
}

static int pin_dataset(const char *name, void *arg)
{
	struct pins *pins = arg;
	struct cs_dataset dataset;
	const char *prefix;
	int rc;

	/* The shim does not serve a dataset that cannot be read, so that needs no pin. */
	if (cs_dataset_read(&dataset, &pins->cache, name) < 0)
		return 0;
	if (pins->count == PINS_MAX)
		return -E2BIG;
	prefix = cs_definition_get(&dataset.definition, CS_KEY_PREFIX, NULL);
	keep_dirty_marks(&dataset, prefix);
	rc = pin_index(pins, &dataset, name);
	if (rc == -EBADMSG) {
		report("warning: cannot pin '%s': %s", prefix, cs_strerror(rc));
		return 0;
	}
	return rc;
}

bool pin_datasets(const struct options *options)
{
	const char *inherited = getenv(CS_PIN_VARIABLE);
	struct pins pins = { .inherited = inherited ? inherited : "" };
	int rc;

	if (!locate_cache(&pins.cache, options->values[OPTION_CACHE].text))
		return false;
	rc = cs_cache_each(pins.cache.dir, pin_dataset, &pins);
	if (rc == -ENOENT || (rc == 0 && pins.count == 0)) {
		report("warning: the cache '%s' has no dataset to pin", pins.cache.dir);
		return true;
	}
	if (rc == 0 && setenv(CS_PIN_VARIABLE, pins.words, 1) != 0)
		rc = -errno;
	return !report_failed(rc, "pin the datasets of", pins.cache.dir);
}
