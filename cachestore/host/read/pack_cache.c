/*
 * The cache of open packs. A look-up tries the entry that a hint names, takes a reference on it,
 * and only then checks that it is the right pack, since another thread may be reusing the entry.
 * Everything else happens under the lock.
 *
 * An entry goes through three states. It is free; then it is cached, and can be found; then it is
 * dropped, and only waits for its last reference. That closes the pack, and frees the entry.
 */
#include "cachestore/host/read/pack_cache.h"

#include <sys/param.h>

#include "cachestore/host/base/io.h"
#include "cachestore/host/base/refcount.h"
#include "cachestore/host/read/pack.h"

/* A pack that is looked up, and how to open it: from its dataset, or else again with O_DIRECT. */
struct request {
	uint64_t dataset_seed;
	uint32_t number;
	const struct cs_dataset *dataset;
	const struct cs_open_pack *direct_of;
};

void cs_pack_put(const struct cs_pack_cache *cache, struct cs_open_pack *pack)
{
	if (!pack)
		return;
	if (atomic_fetch_sub(&pack->refs, 1) != 1)
		return;
	cache->lock();
	cache->close(&pack->descriptor);
	pack->is_allocated = false;
	cache->unlock();
}

/* Drops the cache's own reference, so that the pack is closed once its users are done. */
static void drop(const struct cs_pack_cache *cache, struct cs_open_pack *pack)
{
	pack->is_cached = false;
	cs_pack_put(cache, pack);
}

/* Whether the only reference on a pack is the cache's own. */
static bool is_idle(const struct cs_open_pack *pack)
{
	return pack->is_cached && pack->refs == 1;
}

/*
 * Whether an entry holds that pack, and still has its descriptor. The shim loses a private
 * descriptor if the program takes its number when there is no other to move it to.
 */
static bool is_pack(const struct cs_open_pack *pack, const struct request *request)
{
	return pack->dataset_seed == request->dataset_seed && pack->number == request->number &&
	       pack->is_direct == (request->direct_of != NULL) && pack->descriptor.fd != 0;
}

/* Returns a free entry, if need be by closing an idle pack. Returns NULL if all are in use. */
static struct cs_open_pack *find_free_entry(const struct cs_pack_cache *cache)
{
	const unsigned capacity = cache->capacity(cache);
	struct cs_pack_table *table = cache->table;

	for (unsigned i = 0; i < capacity; i++) {
		table->used_limit = MAX(table->used_limit, i + 1);
		if (!table->packs[i].is_allocated)
			return &table->packs[i];
	}
	/* Files are read in a random order, so any pack is as good to close as another. */
	for (unsigned i = 0; i < capacity; i++) {
		struct cs_open_pack *pack = &table->packs[table->next_victim % capacity];

		table->next_victim++;
		if (is_idle(pack))
			drop(cache, pack);
		if (!pack->is_allocated)
			return pack;
	}
	return NULL;
}

/* Going by the descriptor works for a pack that has been removed, and reads no header. */
static int reopen_direct(struct cs_pack *out, const struct cs_open_pack *pack)
{
	char path[SYS_FD_PATH_MAX];

	sys_fd_path(path, cs_private_fd_get(&pack->descriptor));
	*out = (struct cs_pack){ .fd = cs_open(path, O_RDONLY | O_DIRECT) };
	return out->fd < 0 ? out->fd : 0;
}

static int open_requested(struct cs_pack *out, const struct request *request)
{
	if (request->direct_of)
		return reopen_direct(out, request->direct_of);
	return cs_pack_open(out, request->dataset, request->number);
}

/* The slow path of get(). The caller has the lock. */
static int find_or_open(struct cs_open_pack **out, const struct cs_pack_cache *cache,
			const struct request *request)
{
	struct cs_pack_table *table = cache->table;
	struct cs_open_pack *pack;
	struct cs_pack opened;
	int rc;

	for (pack = table->packs; pack < table->packs + table->used_limit; pack++) {
		if (pack->is_cached && is_pack(pack, request)) {
			pack->refs++;
			*out = pack;
			return 0;
		}
	}
	pack = find_free_entry(cache);
	if (!pack)
		return -EMFILE;
	rc = open_requested(&opened, request);
	if (rc == 0)
		rc = cache->adopt(cache, &pack->descriptor, opened.fd);
	if (rc != 0)
		return rc;
	pack->dataset_seed = request->dataset_seed;
	pack->number = request->number;
	pack->alignment = opened.alignment;
	pack->size = opened.size;
	pack->changed_at = opened.changed_at;
	pack->is_direct = request->direct_of != NULL;
	if (cache->prepare && !pack->is_direct)
		cache->prepare(pack);
	pack->is_allocated = true;
	pack->is_cached = true;
	/*
	 * One reference is the cache's, and one the caller's. The count is set last, because while
	 * it is 0, a thread that follows an old hint does not look at the other fields.
	 */
	pack->refs = 2;
	*out = pack;
	return 0;
}

static inline int get(struct cs_open_pack **out, const struct cs_pack_cache *cache,
		      const struct request *request)
{
	const size_t shift = request->direct_of ? CS_PACK_CACHE_HINTS / 2 : 0;
	const size_t bucket =
		(request->dataset_seed + request->number + shift) % CS_PACK_CACHE_HINTS;
	struct cs_open_pack *pack = cache->table->hints[bucket];
	int rc;

	if (pack && cs_try_ref(&pack->refs)) {
		if (is_pack(pack, request)) {
			*out = pack;
			return 0;
		}
		cs_pack_put(cache, pack);
	}
	cache->lock();
	rc = find_or_open(out, cache, request);
	if (rc == 0)
		cache->table->hints[bucket] = *out;
	cache->unlock();
	return rc;
}

int cs_pack_get(struct cs_open_pack **out, const struct cs_pack_cache *cache,
		const struct cs_dataset *dataset, uint32_t number)
{
	const struct request request = {
		.dataset_seed = dataset->seed,
		.number = number,
		.dataset = dataset,
	};

	return get(out, cache, &request);
}

int cs_pack_get_direct(struct cs_open_pack **out, const struct cs_pack_cache *cache,
		       const struct cs_open_pack *pack)
{
	const struct request request = {
		.dataset_seed = pack->dataset_seed,
		.number = pack->number,
		.direct_of = pack,
	};

	return get(out, cache, &request);
}

uint64_t cs_pack_measure(const struct cs_pack_cache *cache, struct cs_open_pack *pack)
{
	struct stat st;

	/* The lock keeps the descriptor from moving. */
	cache->lock();
	sys_fstat(cs_private_fd_get(&pack->descriptor), &st);
	pack->size = st.st_size;
	cache->unlock();
	return st.st_size;
}

static bool is_removed(const struct cs_open_pack *pack)
{
	struct stat st;

	return sys_fstat(cs_private_fd_get(&pack->descriptor), &st) < 0 || st.st_nlink == 0;
}

void cs_pack_cache_drop_removed(const struct cs_pack_cache *cache)
{
	struct cs_pack_table *table = cache->table;

	cache->lock();
	for (unsigned i = 0; i < table->used_limit; i++)
		if (table->packs[i].is_cached && is_removed(&table->packs[i]))
			drop(cache, &table->packs[i]);
	cache->unlock();
}

bool cs_pack_cache_drop_idle(const struct cs_pack_cache *cache)
{
	struct cs_pack_table *table = cache->table;
	bool dropped = false;

	cache->lock();
	for (unsigned i = 0; i < table->used_limit; i++) {
		if (is_idle(&table->packs[i])) {
			drop(cache, &table->packs[i]);
			dropped = true;
		}
	}
	cache->unlock();
	return dropped;
}
