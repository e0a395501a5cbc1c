/* Whatever is listed comes back from the index's blocks exactly as it went in. */
#include "cachestore/host/read/etag.h"
#include "cachestore/read/index_rows.h"
#include "tests/unit/index_model.h"

#define HEX "0123456789abcdef0123456789abcdef"

static const struct cs_index *const published = &sample.update.index;

TestSuite(index_blocks, .init = sample_create, .fini = sample_remove);

/* Returns a number of up to that many bits, of any magnitude. */
static uint64_t random_bits(unsigned most)
{
	return random_below(UINT64_MAX) >> (64 - 1 - random_below(most));
}

static struct cs_entry random_entry(void)
{
	static char text[PATH_MAX];
	struct cs_entry entry = {
		.mode = (random_below(8) ? S_IFREG : S_IFLNK) | random_bits(12),
		.size = random_bits(64),
		.mtime = { (time_t)random_bits(64), (long)random_below(1000) * 1000000 },
		.uid = random_bits(32),
		.gid = random_bits(32),
		.flags = (random_bits(16) & ~CS_ENTRY_ALIAS) | CS_ENTRY_LOOSE_INODE,
		.tag = text + random_below(100),
		.tag_length = random_bits(8),
	};

	if (!*text)
		random_fill(text, sizeof(text));
	if (random_below(200) == 0)
		entry.mtime.tv_nsec = (long)random_below(1000000000);
	if (S_ISLNK(entry.mode)) {
		entry.target = text;
		entry.target_length = random_below(10) ? random_bits(6) : PATH_MAX - 1;
	}
	if (random_below(2)) {
		entry.dev = random_bits(64);
		entry.ino = random_bits(64);
		entry.blocks = random_bits(64);
		entry.ctime = (struct timespec){ (time_t)random_bits(64), (long)random_bits(29) };
		entry.nlink = random_bits(32) | 1;
	} else {
		entry.shard = random_bits(64) | 1;
		entry.locator = random_bits(64);
	}
	return entry;
}

Test(index_blocks, attributes_of_any_magnitude_come_back)
{
	model_add_files("d", 1500, 12);
	for (size_t i = 1; i < model.count; i++)
		model.names[i].entry = random_entry();
	model_publish();
	cr_assert_eq(model_check(published), 0);
}

Test(index_blocks, names_that_begin_and_end_alike_stay_apart)
{
	const struct cs_entry file = { .mode = S_IFREG | 0644 };
	char name[NAME_MAX + 1] = "";

	/* Each of these is both a prefix and a suffix of the next. */
	for (size_t length = 1; length <= NAME_MAX; length++) {
		name[length - 1] = 'a';
		model_add(name, file)->is_removed = length % 5 == 0 && length < NAME_MAX;
	}
	for (int i = 0; i < 2000; i++) {
		sprintf(name, "image-%d.jpeg", i);
		model_add(name, file)->is_removed = i % 7 == 0;
	}
	model_publish();
	cr_assert_eq(model_check(published), 0);
}

Test(index_blocks, many_small_directories_and_the_longest_paths_come_back)
{
	char path[PATH_MAX] = "";

	for (int i = 0; i < 300; i++) {
		sprintf(path, "sample%d", i);
		model_add_files(path, i % 3, 5);
	}
	for (char *end = strchr(path, '\0'); end + NAME_MAX + 20 < path + PATH_MAX;
	     end += NAME_MAX) {
		memset(end, 'x', NAME_MAX);
		*end = '/';
		end[NAME_MAX] = '\0';
		model_add_files(path, 1, 10);
	}
	model_publish();
	cr_assert_eq(model_check(published), 0);
}

Test(index_blocks, an_etag_is_packed_only_if_it_comes_back_exactly_and_keeps_its_version)
{
	static const char *const tags[] = {
		HEX,
		HEX "-1",
		HEX "-10000", /* the rest stay as they are */
		HEX "-",
		HEX "-0",
		HEX "-01",
		HEX "-10001",
		HEX "-1a",
		HEX "0",
		HEX "+1",
		"A" HEX,
		HEX "-4294967297",
		"0123456789ABCDEF0123456789abcdef",
		"0123456789abcdef",
	};

	for (size_t i = 0; i < COUNT_OF(tags); i++)
		model_add(tags[i], (struct cs_entry){ .mode = S_IFREG | 0644,
						      .tag = tags[i],
						      .tag_length = strlen(tags[i]) });
	model_publish();
	for (size_t i = 0; i < COUNT_OF(tags); i++) {
		const struct cs_entry found = sample_find(tags[i]);
		char buffer[CS_ETAG_TEXT_MAX];
		const struct cs_bytes tag = cs_entry_tag(&found, buffer);

		check((found.tag_packing != 0) == (i < 3), "%s", tags[i]);
		check(tag.length == strlen(tags[i]) && memcmp(tag.data, tags[i], tag.length) == 0);
		check(cs_entry_version(&found, 1) == cs_entry_version(&model.names[i].entry, 1));
		for (size_t other = 0; other < COUNT_OF(tags); other++)
			check(cs_entry_same_version(&found, &model.names[other].entry) ==
			      (other == i));
	}
}

Test(index_blocks, a_seek_among_the_rows_finds_the_first_that_is_not_less)
{
	struct cs_index_rows rows, sought;
	unsigned count = 0;
	int rc;

	model_add_files("a", 300, 10);
	model_add_files("b", 300, 10);
	model_publish();
	for (rc = cs_index_rows_seek(&rows, published, (struct cs_bytes){ "", 0 }); rc > 0;
	     count++) {
		char after[CS_KEY_MAX] = "";
		const struct cs_bytes key = { after, rows.key.length + 1 };

		memcpy(after, rows.key.data, rows.key.length);
		rc = cs_index_rows_next(&rows);
		check(cs_index_rows_seek(&sought, published, key) == rc);
		check(rc == 0 || cs_bytes_compare(sought.key, rows.key) == 0);
	}
	/* The root has a record too, and each of the three directories has a header. */
	cr_assert(rc == 0 && count == model.count + 1 + 3);
}

Test(index_blocks, any_position_gives_a_name_of_the_directory_or_none)
{
	unsigned names = 0;

	model_add_files("a", 300, 10);
	model_publish();
	for (uint64_t position = 1; position < (1 << 16) + published->map_length + 99; position++) {
		struct cs_scan scan;
		const int rc = cs_scan_dir(&scan, published, model.names[0].entry.id, position);

		check(rc == 1 || rc == 0 || rc == -EINVAL);
		if (rc == 1 && cs_scan_tell(&scan) == position)
			names++;
	}
	cr_assert_eq(names, 300);
}
