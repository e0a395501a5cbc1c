#include "cachestore/host/read/btree.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

/* LMDB's data format 1, as a 64-bit machine writes it. */
#define LMDB_MAGIC 0xBEEFC0DE
#define LMDB_VERSION 1

#define CACHE_LINE 64
#define PREFETCH_MAX 4096

enum {
	PAGE_BRANCH = 1,
	PAGE_LEAF = 2,
	PAGE_KIND = 0xf
};
enum {
	NODE_OVERFLOWS = 1
};

struct cs_btree_page {
	uint64_t number;
	uint16_t unused, flags;
	uint16_t lower, upper; /* bounds of the free space */
	uint16_t nodes[];      /* offsets in the page, in key order */
};

/* In a leaf, `words` is the value's length and flags; in a branch, the child's number. */
struct node {
	uint16_t words[3];
	uint16_t key_length;
	char key[];
};

struct database {
	uint32_t page_size;
	uint16_t flags, depth;
	uint64_t page_counts[3];
	uint64_t entries, root;
};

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
	if (page_size < 512 || !powerof2(page_size) || length / page_size < 2)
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

/* A page that has been checked may still turn to zeros, if its file is cut short or fails. */
static unsigned node_count(const struct cs_btree_page *page)
{
	const size_t lower = page->lower;

	return (MAX(lower, sizeof(*page)) - sizeof(*page)) / sizeof(*page->nodes);
}

static const struct cs_btree_page *get_page(const struct cs_btree *tree, uint64_t number, bool leaf)
{
	const struct cs_btree_page *page;

	if (number >= tree->pages)
		return NULL;
	page = (const void *)(tree->map + number * tree->page_size);
	if (page->number != number || (page->flags & PAGE_KIND) != (leaf ? PAGE_LEAF : PAGE_BRANCH))
		return NULL;
	return page->lower > sizeof(*page) + 1 && page->lower <= tree->page_size ? page : NULL;
}

static const struct node *get_node(const struct cs_btree *tree, const struct cs_btree_page *page,
				   unsigned index)
{
	size_t offset = page->nodes[index];
	const struct node *node;

	if (offset % 2 || offset < page->lower || offset + sizeof(*node) > tree->page_size)
		return NULL;
	node = (const void *)((const char *)page + offset);
	return offset + sizeof(*node) + node->key_length <= tree->page_size ? node : NULL;
}

static struct cs_bytes key_of(const struct node *node)
{
	return (struct cs_bytes){ node->key, node->key_length };
}

/* In a leaf, the first node not less than `key`; in a branch, the last one not greater. */
static int search_page(const struct cs_btree *tree, const struct cs_btree_page *page, bool leaf,
		       struct cs_bytes key)
{
	unsigned low = leaf ? 0 : 1, high = node_count(page); /* a branch's first key is implied */

	while (low < high) {
		unsigned middle = (low + high) / 2;
		const struct node *node = get_node(tree, page, middle);
		int order;

		if (!node)
			return -EBADMSG;
		order = cs_bytes_compare(key_of(node), key);
		if (order == 0)
			return (int)middle;
		if (order < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return (int)(leaf ? low : low - 1);
}

/* A leaf is seldom in the processor's cache, and a search would wait for its lines one by one. */
static void prefetch_page(const struct cs_btree *tree, uint64_t number)
{
	const char *page = tree->map + number * tree->page_size;

	for (size_t at = 0; at < MIN(tree->page_size, PREFETCH_MAX); at += CACHE_LINE)
		__builtin_prefetch(page + at);
}

/* Fills the cursor's path from `level` down, towards `key`. The levels above are set. */
static int descend(struct cs_btree_cursor *cursor, unsigned level, struct cs_bytes key)
{
	const struct cs_btree *tree = cursor->tree;

	for (; level < tree->depth; level++) {
		bool leaf = level == tree->depth - 1;
		uint64_t number = tree->root;
		const struct cs_btree_page *page;
		int index;

		if (level > 0) {
			const struct node *node = get_node(tree, cursor->path[level - 1].page,
							   cursor->path[level - 1].index);

			if (!node)
				return -EBADMSG;
			number = node->words[0] | (uint64_t)node->words[1] << 16 |
				 (uint64_t)node->words[2] << 32;
		}
		if (leaf && number < tree->pages)
			prefetch_page(tree, number);
		page = get_page(tree, number, leaf);
		index = page ? search_page(tree, page, leaf, key) : -EBADMSG;
		if (index < 0)
			return index;
		cursor->path[level].page = page;
		cursor->path[level].index = index;
	}
	return 0;
}

static int load_item(struct cs_btree_cursor *cursor, const struct node *node)
{
	const struct cs_btree *tree = cursor->tree;
	uint64_t size = tree->pages * tree->page_size, offset, number;
	size_t length;

	if (!node)
		return -EBADMSG;
	offset = node->key + node->key_length - tree->map;
	length = node->words[0] | (size_t)node->words[1] << 16;
	if (node->words[2] & NODE_OVERFLOWS) {
		if (offset + sizeof(number) > size)
			return -EBADMSG;
		memcpy(&number, tree->map + offset, sizeof(number));
		if (number >= tree->pages)
			return -EBADMSG;
		offset = number * tree->page_size + sizeof(struct cs_btree_page);
	}
	if (offset + length > size)
		return -EBADMSG;
	cursor->key = key_of(node);
	cursor->value = (struct cs_bytes){ tree->map + offset, length };
	return 1;
}

/* Loads the cursor's item, first moving to the next leaf if it has run off this one. */
static int settle(struct cs_btree_cursor *cursor)
{
	unsigned leaf = cursor->tree->depth - 1, level = leaf;

	while (cursor->path[level].index >= node_count(cursor->path[level].page)) {
		if (level == 0)
			return 0;
		cursor->path[--level].index++;
	}
	if (level < leaf && descend(cursor, level + 1, (struct cs_bytes){ "", 0 }) < 0)
		return -EBADMSG;
	return load_item(cursor,
			 get_node(cursor->tree, cursor->path[leaf].page, cursor->path[leaf].index));
}

int cs_btree_seek(struct cs_btree_cursor *cursor, const struct cs_btree *tree, struct cs_bytes key)
{
	cursor->tree = tree;
	return descend(cursor, 0, key) < 0 ? -EBADMSG : settle(cursor);
}

int cs_btree_next(struct cs_btree_cursor *cursor)
{
	cursor->path[cursor->tree->depth - 1].index++;
	return settle(cursor);
}

uint64_t cs_btree_tell(const struct cs_btree_cursor *cursor)
{
	unsigned leaf = cursor->tree->depth - 1;

	return cursor->path[leaf].page->number << 16 | cursor->path[leaf].index;
}

int cs_btree_peek(struct cs_btree_cursor *cursor, const struct cs_btree *tree, uint64_t position)
{
	const struct cs_btree_page *page = get_page(tree, position >> 16, true);
	unsigned index = position & 0xffff;

	if (!page || index >= node_count(page))
		return -EINVAL;
	cursor->tree = tree;
	return load_item(cursor, get_node(tree, page, index));
}

int cs_btree_resume(struct cs_btree_cursor *cursor, const struct cs_btree *tree, uint64_t position)
{
	int rc = cs_btree_peek(cursor, tree, position);

	return rc < 0 ? rc : cs_btree_seek(cursor, tree, cursor->key);
}

uint64_t cs_btree_offset(const struct cs_btree_cursor *cursor)
{
	return cursor->key.data - offsetof(struct node, key) - cursor->tree->map;
}

int cs_btree_peek_at(struct cs_btree_cursor *cursor, const struct cs_btree *tree, uint64_t offset)
{
	if (offset % 2 || offset > tree->pages * tree->page_size - sizeof(struct node))
		return -EINVAL;
	/* An item spans two or three lines, which can come from memory together. */
	__builtin_prefetch(tree->map + offset + CACHE_LINE);
	__builtin_prefetch(tree->map + offset + 2 * (size_t)CACHE_LINE);
	cursor->tree = tree;
	return load_item(cursor, (const void *)(tree->map + offset));
}
