/* Wherever an index is damaged, it gives the right answer or -EBADMSG. */
#include <fcntl.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"
#include "cachestore/read/index_query.h"
#include "tests/unit/index_model.h"

static const struct cs_index *const published = &sample.update.index;

TestSuite(index_damage, .init = sample_create, .fini = sample_remove);

/* The mapping of the published index shows the change at once. */
static void write_index(const void *data, size_t length, size_t offset)
{
	const int fd = cs_open(sample_path(CS_FILE_INDEX), O_RDWR);

	check(cs_write_at(fd, data, length, offset) == 0);
	close(fd);
}

static void flip(const struct cs_layer *layer, size_t bit)
{
	const char byte = (char)(layer->tree.map[bit / CHAR_BIT] ^ (1 << bit % CHAR_BIT));

	write_index(&byte, 1, bit / CHAR_BIT);
}

/* Most of the bytes that a damaged page could mislead by are at its start and its end. */
static size_t random_bit(const struct cs_layer *layer)
{
	const size_t page_size = layer->tree.page_size;
	const size_t page = (2 + random_below(layer->tree.pages - 2)) * page_size;
	const size_t bytes[] = {
		random_below(layer->length),
		page + random_below(200),
		page + page_size - 1 - random_below(120),
		cs_btree_length(&layer->tree) +
			random_below(layer->line_count * sizeof(*layer->lines)),
	};

	return bytes[random_below(COUNT_OF(bytes))] * CHAR_BIT + random_below(CHAR_BIT);
}

/* Some names are absent, so that a false answer of either kind would show. */
static void publish_few_blocks(void)
{
	model_add_files("a", 70, 40);
	model_add_files("a/b", 3, 40);
	model_add_files("c", 70, 40);
	model_add("link",
		  (struct cs_entry){ .mode = S_IFLNK, .target = "a/b", .target_length = 3 });
	for (size_t i = 5; i < 60; i += 5)
		model.names[i].is_removed = true;
	model_publish();
}

Test(index_damage, no_flipped_bit_gives_a_wrong_entry_a_false_absence_or_a_wrong_listing)
{
	unsigned noticed = 0;

	publish_few_blocks();
	for (int round = 0; round < 1000; round++) {
		const size_t bit = random_bit(&published->base);

		flip(&published->base, bit);
		if (model_check(published) > 0)
			noticed++;
		flip(&published->base, bit);
	}
	cr_assert_gt(noticed, 200);
	cr_assert_eq(model_check(published), 0);
}

Test(index_damage, no_flipped_bit_in_the_trees_own_page_hides_or_repeats_a_block)
{
	const struct cs_btree *tree = &published->base.tree;
	const size_t edge = 80;
	unsigned noticed = 0;

	publish_few_blocks();
	/* A page has its header and offsets at its start, and its nodes at its end. */
	for (size_t bit = 0; bit < 2 * edge * CHAR_BIT; bit++) {
		const size_t gap = bit < edge * CHAR_BIT ? 0 : tree->page_size - 2 * edge;
		const size_t at = (tree->root * tree->page_size + gap) * CHAR_BIT + bit;

		flip(&published->base, at);
		if (!model_check_scan(published))
			noticed++;
		flip(&published->base, at);
	}
	cr_assert_gt(noticed, 100);
}

Test(index_damage, a_page_that_is_zeros_or_another_page_misleads_nobody)
{
	const struct cs_btree *tree = &published->base.tree;
	static char saved[1 << 16], zeros[1 << 16];
	unsigned noticed = 0;

	publish_few_blocks();
	for (size_t page = 2; page < tree->pages; page++) {
		const size_t at = page * tree->page_size;

		memcpy(saved, tree->map + at, tree->page_size);
		for (size_t other = 2; other < tree->pages; other++) {
			write_index(other == page ? zeros : tree->map + other * tree->page_size,
				    tree->page_size, at);
			noticed += model_check(published);
		}
		write_index(saved, tree->page_size, at);
	}
	cr_assert_gt(noticed, 0);
}

Test(index_damage, no_damage_to_the_hash_table_changes_what_is_found)
{
	const struct cs_layer *layer = &published->base;

	publish_few_blocks();
	for (int round = 0; round < 200; round++) {
		const size_t victim = random_below(layer->line_count);
		struct cs_disk_hash_line line = layer->lines[random_below(layer->line_count)];

		/* It becomes another line, zeros, or its own fingerprints with random offsets. */
		if (round % 3 == 1)
			memset(&line, 0, sizeof(line));
		if (round % 3 == 2) {
			line = layer->lines[victim];
			random_fill(line.cells + layer->shape.cells,
				    sizeof(line.cells) - layer->shape.cells);
		}
		write_index(&line, sizeof(line),
			    (const char *)&layer->lines[victim] - published->map);
		if (round % 10 == 0)
			check(model_check(published) == 0);
	}
	cr_assert_eq(cs_index_verify(published), -EBADMSG);
}

Test(index_damage, no_flipped_bit_in_a_delta_lets_its_base_show_through)
{
	const size_t changed = 40;
	unsigned noticed = 0;

	model_add_files("few", (int)changed, 100);
	model_add_files("many", 1500, 200);
	model_publish();
	for (size_t i = 1; i <= changed; i++) {
		model.names[i].entry.size++;
		model.names[i].is_removed = i % 4 == 0;
	}
	model_publish();
	cr_assert(cs_index_has_delta(published));

	for (int round = 0; round < 1000; round++) {
		const size_t bit = random_bit(&published->delta);

		flip(&published->delta, bit);
		for (size_t i = 0; i <= changed + 10; i++)
			model_check_name(published, &model.names[i]);
		if (!model_check_listing(published, "few"))
			noticed++;
		flip(&published->delta, bit);
	}
	cr_assert_gt(noticed, 100);
}
