#include "shim/dataset/packs.h"

#include <sys/param.h>

#include "cachestore/host/read/pack.h"
#include "shim/fd/fd_cache.h"

#define HINTS 2048

static struct pack packs[PRIVATE_FD_BUDGET_MAX];
/* Where each pack was last found. A dataset's numbers are close together, so they seldom clash. */
static struct pack *_Atomic hints[HINTS];
static unsigned used_limit, next_victim; /* guarded by the lock */

void pack_put(struct pack *pack)
{
	if (!pack || --pack->refs > 0)
		return;
	critical_lock();
	private_fd_close(&pack->own);
	pack->taken = false;
	critical_unlock();
}

static void unlist(struct pack *pack)
{
	pack->listed = false;
	pack_put(pack);
}

static bool is_idle(const struct pack *pack)
{
	return pack->listed && pack->refs == 1;
}

static bool is_pack(const struct pack *pack, const struct cs_dataset *dataset, uint32_t number)
{
	return pack->dataset_seed == dataset->seed && pack->number == number && pack->own.fd;
}

static struct pack *find_room(void)
{
	const unsigned budget = private_fd_budget();

	for (unsigned i = 0; i < budget; i++) {
		used_limit = MAX(used_limit, i + 1);
		if (!packs[i].taken)
			return &packs[i];
	}
	/* Files are read in a random order, so any pack is as good to close as another. */
	for (unsigned i = 0; i < budget; i++) {
		struct pack *pack = &packs[next_victim++ % budget];

		if (is_idle(pack))
			unlist(pack);
		if (!pack->taken)
			return pack;
	}
	return NULL;
}

static int find_or_open(struct pack **out, const struct cs_dataset *dataset, uint32_t number)
{
	struct cs_pack opened;
	struct pack *pack;
	int rc;

	for (pack = packs; pack < packs + used_limit; pack++) {
		if (pack->listed && is_pack(pack, dataset, number)) {
			pack->refs++;
			*out = pack;
			return 0;
		}
	}
	pack = find_room();
	rc = pack ? cs_pack_open(&opened, dataset, number) : -EMFILE;
	if (rc == 0)
		rc = private_fd_adopt(&pack->own, opened.fd);
	if (rc != 0)
		return rc;
	pack->dataset_seed = dataset->seed;
	pack->number = number;
	pack->alignment = opened.alignment;
	pack->size = opened.size;
	pack->taken = pack->listed = true;
	pack->refs = 2;
	*out = pack;
	return 0;
}

int pack_get(struct pack **out, const struct cs_dataset *dataset, uint32_t number)
{
	struct pack *_Atomic *hint = &hints[(dataset->seed + number) % HINTS];
	struct pack *pack = *hint;
	int rc;

	if (pack && shim_try_ref(&pack->refs)) {
		if (is_pack(pack, dataset, number)) {
			*out = pack;
			return 0;
		}
		pack_put(pack);
	}
	critical_lock();
	rc = find_or_open(out, dataset, number);
	if (rc == 0)
		*hint = *out;
	critical_unlock();
	return rc;
}

bool pack_reaches(struct pack *pack, uint64_t end, bool afresh)
{
	struct stat st;

	if (afresh || pack->size < end) {
		critical_lock();
		sys_fstat(private_fd_fd(&pack->own), &st);
		pack->size = st.st_size;
		critical_unlock();
	}
	return pack->size >= end;
}

int pack_read(const struct pack *pack, void *data, size_t length, uint64_t offset)
{
	for (size_t done = 0; done < length;) {
		int fd = private_fd_fd(&pack->own);
		long n = SYS(pread64, fd, (char *)data + done, length - done, offset + done);

		if (private_fd_fd(&pack->own) != fd || n == -EINTR)
			continue;
		if (n <= 0)
			return n == 0 ? -EBADMSG : (int)n;
		done += n;
	}
	return 0;
}

void packs_drop_removed(void)
{
	critical_lock();
	for (struct pack *pack = packs; pack < packs + used_limit; pack++) {
		struct stat st;

		if (pack->listed &&
		    (sys_fstat(private_fd_fd(&pack->own), &st) < 0 || st.st_nlink == 0))
			unlist(pack);
	}
	critical_unlock();
}

bool packs_drop_idle(void)
{
	bool dropped = fd_cache_close_all();

	critical_lock();
	for (struct pack *pack = packs; pack < packs + used_limit; pack++) {
		if (is_idle(pack)) {
			unlist(pack);
			dropped = true;
		}
	}
	critical_unlock();
	return dropped;
}
