/*
 * The shim's cache of open packs. Its descriptors are private ones, so that the program neither
 * sees nor closes them, and they take only a part of the program's limit. The shim's one lock
 * guards it.
 */
#include "shim/dataset/packs.h"

#include <assert.h>

#include "shim/dataset/pack_io.h"
#include "shim/fd/fd_cache.h"
#include "shim/fd/private_fd.h"

static_assert(PRIVATE_FD_BUDGET_MAX <= CS_PACK_CACHE_MAX, "the table has room for the budget");

static struct cs_pack_table table;

static unsigned capacity(const struct cs_pack_cache *cache)
{
	(void)cache;
	return private_fd_budget();
}

static int adopt(const struct cs_pack_cache *cache, struct cs_private_fd *out, int fd)
{
	(void)cache;
	return private_fd_adopt(out, fd);
}

const struct cs_pack_cache packs_cache = {
	.table = &table,
	.lock = critical_lock,
	.unlock = critical_unlock,
	.capacity = capacity,
	.adopt = adopt,
	.close = private_fd_close,
	.prepare = pack_io_prepare,
};

bool packs_drop_idle(void)
{
	const bool closed_placeholders = fd_cache_close_all();
	const bool closed_packs = cs_pack_cache_drop_idle(&packs_cache);

	return closed_placeholders || closed_packs;
}
