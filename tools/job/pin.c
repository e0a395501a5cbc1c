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

/* Clear of the numbers that scripts choose for themselves. */
#define FIRST_DESCRIPTOR 100
/* The kernel takes a variable of up to 128 KiB. */
#define PINS_MAX 2048

struct pinning {
	struct cs_cache cache;
	struct cs_dataset dataset;
	const char *inherited;
	size_t count;
	char words[PINS_MAX * CS_PIN_WORD_LENGTH + 1];
};

static int bequeath(int fd)
{
	int rc = 0;

	if (fd < 0)
		return fd;
	if (fcntl(fd, F_DUPFD, FIRST_DESCRIPTOR) < 0 && fcntl(fd, F_DUPFD, STDERR_FILENO + 1) < 0)
		rc = -errno;
	close(fd);
	return rc;
}

/*
 * A fill drops the marks of what it has listed. But the pinned index never learns of those
 * writes.
 */
static void hold_marks(const struct cs_dataset *dataset, const char *prefix)
{
	struct cs_dirty_set written;

	if (!cs_definition_is_in_place(&dataset->definition) ||
	    cs_dirty_set_open(&written, dataset->cache->dir, prefix, false) < 0)
		return;
	bequeath(cs_dirty_set_lock(&written));
	cs_dirty_set_close(&written);
}

static int pin_one(const char *name, void *arg)
{
	struct pinning *pinning = arg;
	const struct cs_dataset *dataset = &pinning->dataset;
	struct cs_index index;
	const char *prefix;
	int rc;

	/* The shim would not serve it either. */
	if (cs_dataset_read(&pinning->dataset, &pinning->cache, name) < 0)
		return 0;
	if (pinning->count == PINS_MAX)
		return -E2BIG;
	prefix = cs_definition_get(&dataset->definition, CS_KEY_PREFIX, NULL);
	hold_marks(dataset, prefix);
	/* A step of a pinned job keeps to the job's snapshots. */
	rc = bequeath(cs_pin_open(&index, dataset, cs_pin_find(pinning->inherited, name)));
	if (rc == 0)
		cs_pin_format(pinning->words + pinning->count++ * CS_PIN_WORD_LENGTH, name,
			      index.snapshot_id);
	cs_index_close(&index);
	if (rc != -EBADMSG)
		return rc;
	report("warning: cannot pin '%s': %s", prefix, cs_strerror(rc));
	return 0;
}

bool pin_datasets(const struct options *options)
{
	struct pinning pinning = { .inherited = getenv(CS_PIN_VARIABLE) ?: "" };
	int rc;

	if (!locate_cache(&pinning.cache, options->values[OPTION_CACHE].text))
		return false;
	rc = cs_cache_each(pinning.cache.dir, pin_one, &pinning);
	if (rc == -ENOENT || (rc == 0 && pinning.count == 0)) {
		report("warning: the cache '%s' has no dataset to pin", pinning.cache.dir);
		return true;
	}
	if (rc == 0 && setenv(CS_PIN_VARIABLE, pinning.words, 1) != 0)
		rc = -errno;
	return !report_failed(rc, "pin the datasets of", pinning.cache.dir);
}
