/*
 * Reads the main database of an LMDB file that will never change. Private to cachestore/.
 *
 * LMDB's own library writes these files, but cannot read them inside a host program: it allocates,
 * has to be loaded with dlopen, and trusts every page. This reader makes no system call and checks
 * every offset. So it is safe in a signal handler, and damage gives -EBADMSG and not a crash.
 *
 * Lifetime: a tree borrows its mapping, and a cursor's key and value point into that.
 */
#ifndef CACHESTORE_HOST_READ_BTREE_H
#define CACHESTORE_HOST_READ_BTREE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cachestore/host/base/bytes.h"

#define CS_BTREE_DEPTH_MAX 16
/* A value of half a page or more has pages of its own, and starts this far into the first. */
#define CS_BTREE_PAGE_HEADER 16

struct cs_btree {
	const char *map;
	uint64_t pages;
	uint64_t root;
	uint32_t page_size;
	uint32_t depth;
};

struct cs_btree_cursor {
	const struct cs_btree *tree;
	/* The way from the root to the current item: a page at each level, and a node in it. */
	struct {
		const struct cs_btree_page *page;
		unsigned index;
	} path[CS_BTREE_DEPTH_MAX];
	struct cs_bytes key, value;
};

/* Checks the meta pages of a mapped file. -EPROTO: it has another version of LMDB's format. */
int cs_btree_init(struct cs_btree *tree, const void *map, size_t length);
/* Returns the hash of those pages. */
uint64_t cs_btree_meta_checksum(const struct cs_btree *tree);

static inline size_t cs_btree_length(const struct cs_btree *tree)
{
	return tree->pages * tree->page_size;
}

/* Returns whether the page at that offset in the tree starts with its own number, as it should. */
static inline bool cs_btree_page_belongs_at(const struct cs_btree *tree, uint64_t offset)
{
	return cs_bytes_word(tree->map + offset) == offset >> __builtin_ctz(tree->page_size);
}

/* Each of these returns 1 with the cursor on an item, 0 past the last item, or an error. */

/* Goes to the first key that is not less than `key`. */
int cs_btree_seek(struct cs_btree_cursor *cursor, const struct cs_btree *tree, struct cs_bytes key);
int cs_btree_next(struct cs_btree_cursor *cursor);
/*
 * Gets the item at a position from cs_btree_tell(). Any other number gives some item, or an error.
 * It sets only the key and the value, so the cursor cannot move on.
 */
int cs_btree_peek(struct cs_btree_cursor *cursor, const struct cs_btree *tree, uint64_t position);

/* Returns the position of the cursor's item, which is at least 2^16 and below 2^62. */
uint64_t cs_btree_tell(const struct cs_btree_cursor *cursor);

/*
 * As cs_btree_peek(), for the offset of an item's node in the file. Any other offset gives an
 * error, or a key and a value that are arbitrary bytes of the file.
 */
int cs_btree_peek_at(struct cs_btree_cursor *cursor, const struct cs_btree *tree, uint64_t offset);

#endif
