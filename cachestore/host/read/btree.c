/*
 * A reader for LMDB's B+tree.
 *
 * The file is an array of pages. The first two are meta pages, and the newer of them names the
 * root. Every other page in the tree starts with an array of offsets, which lead to its nodes in
 * key order. A node in a branch page names a child page. A node in a leaf page holds an item: a key
 * and its value. A long value is on overflow pages, and the node then holds the number of the
 * first.
 */
#include "cachestore/host/read/btree.h"

#include <assert.h>
#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#include "cachestore/host/base/hash.h"

/* LMDB's data format 1, as a 64-bit machine writes it. */
#define LMDB_MAGIC 0xBEEFC0DE
#define LMDB_VERSION 1

#define PAGE_SIZE_MIN 512
#define META_PAGES 2

#define CACHE_LINE 64
#define PREFETCH_MAX 4096

/* A position is a leaf page's number, followed by this many bits for an index in that page. */
#define POSITION_INDEX_BITS 16
#define POSITION_INDEX_MASK ((1U << POSITION_INDEX_BITS) - 1)

enum page_flag {
	PAGE_BRANCH = 1,
	PAGE_LEAF = 2,
	PAGE_KIND_MASK = 0xf,
};

enum node_flag {
	NODE_OVERFLOWS = 1,
};

/* LMDB's MDB_page. */
struct cs_btree_page {
	uint64_t number;
	uint16_t unused, flags;
	uint16_t lower,
		upper;	  /* the free space starts after `nodes`, and ends at the lowest node */
	uint16_t nodes[]; /* offsets in the page, in key order */
};
static_assert(sizeof(struct cs_btree_page) == CS_BTREE_PAGE_HEADER, "page header");

/* LMDB's MDB_node. In a leaf, the value follows the key. */
struct node {
	/* In a leaf, these are the length of the value. In a branch, the child's page number. */
	uint16_t low, high;
	uint16_t flags; /* in a branch, the top 16 bits of the child's page number */
	uint16_t key_length;
	char key[];
};

/* LMDB's MDB_db. */
struct database {
	uint32_t page_size; /* only in the database of free pages */
	uint16_t flags, depth;
	uint64_t page_counts[3];
	uint64_t entries, root;
};

/* LMDB's MDB_meta, which follows the header of a meta page. */
struct meta {
	uint32_t magic, version;
	uint64_t address, map_size;
	struct database free, main;
	uint64_t last_page, transaction;
};

int cs_btree_init(struct cs_btree *tree, const void *map, size_t length)
{
	const struct meta *meta = (const void *)((const char *)map + sizeof(struct cs_btree_page));
	const struct meta *other;
	uint32_t page_size;

	if (length < sizeof(struct cs_btree_page) + sizeof(*meta) || meta->magic != LMDB_MAGIC)
		return -EBADMSG;
	if (meta->version != LMDB_VERSION)
		return -EPROTO;
	page_size = meta->free.page_size;
	if (page_size < PAGE_SIZE_MIN || !powerof2(page_size) || length / page_size < META_PAGES)
		return -EBADMSG;
	other = (const void *)((const char *)meta + page_size);
	if (other->transaction > meta->transaction)
		meta = other;
	if (meta->main.depth == 0 || meta->main.depth > CS_BTREE_DEPTH_MAX)
		return -EBADMSG;
	*tree = (struct cs_btree){
		.map = map,
		.pages = length / page_size,
		.root = meta->main.root,
		.page_size = page_size,
		.depth = meta->main.depth,
	};
	return 0;
}

uint64_t cs_btree_meta_checksum(const struct cs_btree *tree)
{
	return cs_hash(tree->map, META_PAGES * (size_t)tree->page_size, 0);
}

/*
 * A page that has been checked may still turn to zeros: if its file is cut short or fails, the
 * shim's SIGBUS handler maps zeros there. So `lower` is read once, and is not trusted.
 */
static unsigned node_count(const struct cs_btree_page *page)
{
	const size_t lower = page->lower;

	return (MAX(lower, sizeof(*page)) - sizeof(*page)) / sizeof(*page->nodes);
}

/* Returns NULL unless the page is in the file, is of the expected kind, and has a node. */
static const struct cs_btree_page *get_page(const struct cs_btree *tree, uint64_t number, bool leaf)
{
	const unsigned kind = leaf ? PAGE_LEAF : PAGE_BRANCH;
	const struct cs_btree_page *page;

	if (number >= tree->pages)
		return NULL;
	page = (const void *)(tree->map + number * tree->page_size);
	if (page->number != number || (page->flags & PAGE_KIND_MASK) != kind)
		return NULL;
	if (page->lower < sizeof(*page) + sizeof(*page->nodes) || page->lower > tree->page_size)
		return NULL;
	return page;
}

/* Returns NULL unless the node is aligned, and lies within the page together with its key. */
static const struct node *get_node(const struct cs_btree *tree, const struct cs_btree_page *page,
				   unsigned index)
{
	const size_t offset = page->nodes[index];
	const struct node *node;

	if (offset % 2 != 0 || offset < page->lower || offset + sizeof(*node) > tree->page_size)
		return NULL;
	node = (const void *)((const char *)page + offset);
	if (offset + sizeof(*node) + node->key_length > tree->page_size)
		return NULL;
	return node;
}

/* Returns the node that the cursor's path goes through at `level`, or NULL if it is damaged. */
static const struct node *node_on_path(const struct cs_btree_cursor *cursor, unsigned level)
{
	return get_node(cursor->tree, cursor->path[level].page, cursor->path[level].index);
}

static struct cs_bytes key_of(const struct node *node)
{
	return (struct cs_bytes){ .data = node->key, .length = node->key_length };
}

static uint64_t child_of(const struct node *branch_node)
{
	return branch_node->low | (uint64_t)branch_node->high << 16 |
	       (uint64_t)branch_node->flags << 32;
}

static size_t value_length_of(const struct node *leaf_node)
{
	return leaf_node->low | (size_t)leaf_node->high << 16;
}

/*
 * Returns the index of a node, or -EBADMSG. In a leaf, that is the first node whose key is not less
 * than `key`, and may be one past the last. In a branch, it is the last whose key is not greater.
 */
static int search_page(const struct cs_btree *tree, const struct cs_btree_page *page, bool leaf,
		       struct cs_bytes key)
{
	/* A branch's first node has no key, and counts as less than every key. */
	unsigned low = leaf ? 0 : 1;
	unsigned high = node_count(page);

	while (low < high) {
		const unsigned middle = (low + high) / 2;
		const struct node *node = get_node(tree, page, middle);
		int comparison;

		if (!node)
			return -EBADMSG;
		comparison = cs_bytes_compare(key_of(node), key);
		if (comparison == 0)
			return (int)middle;
		if (comparison < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return (int)(leaf ? low : low - 1);
}

/*
 * A leaf is seldom in the processor's cache, and a binary search would wait for its lines one after
 * another. This asks for all of them at once.
 */
static void prefetch_page(const struct cs_btree *tree, uint64_t number)
{
	const char *page = tree->map + number * tree->page_size;

	for (size_t at = 0; at < MIN(tree->page_size, PREFETCH_MAX); at += CACHE_LINE)
		__builtin_prefetch(page + at);
}

/* Sets the cursor's path from `level` down, towards `key`. The levels above must already be set. */
static int descend(struct cs_btree_cursor *cursor, unsigned level, struct cs_bytes key)
{
	const struct cs_btree *tree = cursor->tree;

	for (; level < tree->depth; level++) {
		const bool leaf = level == tree->depth - 1;
		uint64_t number = tree->root;
		const struct cs_btree_page *page;
		int index;

		if (level > 0) {
			const struct node *parent = node_on_path(cursor, level - 1);

			if (!parent)
				return -EBADMSG;
			number = child_of(parent);
		}
		if (leaf && number < tree->pages)
			prefetch_page(tree, number);
		page = get_page(tree, number, leaf);
		if (!page)
			return -EBADMSG;
		index = search_page(tree, page, leaf, key);
		if (index < 0)
			return index;
		cursor->path[level].page = page;
		cursor->path[level].index = index;
	}
	return 0;
}

/* Sets the cursor's key and value from a leaf's node, and returns 1. A NULL node is damage. */
static int load_item(struct cs_btree_cursor *cursor, const struct node *node)
{
	const struct cs_btree *tree = cursor->tree;
	const uint64_t tree_size = cs_btree_length(tree);
	uint64_t offset;
	size_t length;

	if (!node)
		return -EBADMSG;
	offset = node->key + node->key_length - tree->map;
	length = value_length_of(node);
	if (node->flags & NODE_OVERFLOWS) {
		uint64_t overflow_page;

		if (offset + sizeof(overflow_page) > tree_size)
			return -EBADMSG;
		memcpy(&overflow_page, tree->map + offset, sizeof(overflow_page));
		if (overflow_page >= tree->pages)
			return -EBADMSG;
		offset = overflow_page * tree->page_size + sizeof(struct cs_btree_page);
	}
	if (offset + length > tree_size)
		return -EBADMSG;
	cursor->key = key_of(node);
	cursor->value = (struct cs_bytes){ .data = tree->map + offset, .length = length };
	return 1;
}

/*
 * Loads the item that the cursor's path leads to. If the path has run off the end of its leaf, it
 * first moves to the start of the next leaf. Returns 0 if there is none.
 */
static int load_current(struct cs_btree_cursor *cursor)
{
	const struct cs_bytes lowest_key = { .data = "", .length = 0 };
	const unsigned leaf = cursor->tree->depth - 1;
	unsigned level = leaf;

	while (cursor->path[level].index >= node_count(cursor->path[level].page)) {
		if (level == 0)
			return 0;
		level--;
		cursor->path[level].index++;
	}
	if (level < leaf && descend(cursor, level + 1, lowest_key) < 0)
		return -EBADMSG;
	return load_item(cursor, node_on_path(cursor, leaf));
}

int cs_btree_seek(struct cs_btree_cursor *cursor, const struct cs_btree *tree, struct cs_bytes key)
{
	cursor->tree = tree;
	if (descend(cursor, 0, key) < 0)
		return -EBADMSG;
	return load_current(cursor);
}

int cs_btree_next(struct cs_btree_cursor *cursor)
{
	cursor->path[cursor->tree->depth - 1].index++;
	return load_current(cursor);
}

uint64_t cs_btree_tell(const struct cs_btree_cursor *cursor)
{
	const unsigned leaf = cursor->tree->depth - 1;

	return cursor->path[leaf].page->number << POSITION_INDEX_BITS | cursor->path[leaf].index;
}

int cs_btree_peek(struct cs_btree_cursor *cursor, const struct cs_btree *tree, uint64_t position)
{
	const struct cs_btree_page *page = get_page(tree, position >> POSITION_INDEX_BITS, true);
	const unsigned index = position & POSITION_INDEX_MASK;

	if (!page || index >= node_count(page))
		return -EINVAL;
	cursor->tree = tree;
	return load_item(cursor, get_node(tree, page, index));
}

int cs_btree_peek_at(struct cs_btree_cursor *cursor, const struct cs_btree *tree, uint64_t offset)
{
	if (offset % 2 != 0 || offset > cs_btree_length(tree) - sizeof(struct node))
		return -EINVAL;
	/* An item spans two or three cache lines, which can come from memory together. */
	__builtin_prefetch(tree->map + offset + CACHE_LINE);
	__builtin_prefetch(tree->map + offset + 2 * (size_t)CACHE_LINE);
	cursor->tree = tree;
	return load_item(cursor, (const void *)(tree->map + offset));
}
