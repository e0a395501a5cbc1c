/* A delta over a base reads as the whole index would, and keeps what refills write small. */
#include <fcntl.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"
#include "cachestore/host/read/pin.h"
#include "cachestore/write/retired.h"
#include "tests/unit/index_model.h"

#define DIRS 20
#define FILES 100

static const struct cs_index *const published = &sample.update.index;

/* Long names make an index that is large enough for a delta out of few rows. */
static void set_up(void)
{
	sample_create();
	for (int i = 0; i < DIRS; i++) {
		char dir[16];

		sprintf(dir, "d%d", i);
		model_add_files(dir, FILES, 150);
	}
	model_publish();
}

TestSuite(index_deltas, .init = set_up, .fini = sample_remove);

static struct model_name *random_file(void)
{
	for (;;) {
		struct model_name *name = &model.names[random_below(DIRS * (FILES + 1))];

		if (S_ISREG(name->entry.mode))
			return name;
	}
}

static int close_pinned(struct cs_index *index, void *unused)
{
	(void)unused;
	cs_index_close(index);
	return 0;
}

static bool base_outlasts_a_sweep(uint64_t snapshot_id)
{
	char path[CS_PATH_MAX];

	cr_assert_eq(cs_retired_sweep(&sample.update.dataset, close_pinned, NULL), 0);
	return access(cs_index_base_path(path, &sample.update.dataset, snapshot_id), F_OK) == 0;
}

static void change_every_file(void)
{
	for (size_t i = 0; i < model.count; i++)
		model.names[i].entry.size++;
	model_publish();
	cr_assert_not(cs_index_has_delta(published));
}

Test(index_deltas, names_that_are_added_changed_removed_and_brought_back_read_as_listed)
{
	for (int round = 0; round < 8; round++) {
		static struct model_name *last_removed;
		const struct model_name *kept = &model.names[0];
		const uint64_t kept_id = kept[1].entry.id;
		char dir[16];

		if (last_removed)
			last_removed->is_removed = false;
		last_removed = &model.names[2 + round];
		last_removed->is_removed = true;
		for (int i = 0; i < 3; i++) {
			model.names[FILES + 2 + random_below(FILES)].entry.size++;
			model.names[2 * FILES + 3 + random_below(FILES)].is_removed = true;
		}
		sprintf(dir, "new%d", round);
		model_add_files(dir, 2, 10);
		model_publish();
		check(cs_index_has_delta(published) && kept[1].entry.id == kept_id);
		check(model_check(published) == 0);
	}
}

Test(index_deltas, a_directory_can_go_whole_and_leave_its_name_to_a_file)
{
	for (size_t i = 0; i <= FILES; i++)
		model.names[i].is_removed = true;
	model_publish();
	cr_assert(cs_index_has_delta(published));
	cr_assert_eq(model_check(published), 0);

	model.names[0] = (struct model_name){ model.names[0].path, { .mode = S_IFREG | 0644 } };
	model_publish();
	cr_assert(cs_index_has_delta(published));
	cr_assert_eq(model_check(published), 0);
}

Test(index_deltas, a_delta_has_the_totals_and_the_digest_of_the_whole_listing)
{
	const struct cs_totals whole = published->totals;
	struct model_name *name = random_file();

	name->is_removed = true;
	model_publish();
	cr_assert(published->totals.files == whole.files - 1);
	cr_assert_arr_neq(published->totals.digest, whole.digest, sizeof(whole.digest));
	name->is_removed = false;
	model_publish();
	cr_assert(cs_index_has_delta(published));
	cr_assert_arr_eq(&published->totals, &whole, sizeof(whole));
}

Test(index_deltas, many_refills_write_far_less_than_as_many_indexes_and_get_a_new_base)
{
	const uint64_t base_rows = published->base.stored.rows;
	uint64_t rows = 0;
	int bases = 0;

	for (int refill = 0; refill < 50; refill++) {
		random_file()->entry.size++;
		random_file()->entry.size++;
		model_publish();
		if (cs_index_has_delta(published)) {
			rows += published->delta.stored.rows;
		} else {
			rows += published->base.stored.rows;
			bases++;
		}
	}
	cr_assert_eq(bases, 1);
	cr_assert_lt(rows, 2 * base_rows + base_rows / 10);
	cr_assert_eq(model_check(published), 0);
}

Test(index_deltas, a_base_stays_just_as_long_as_the_published_or_a_pinned_index_needs_it)
{
	const uint64_t base_id = published->snapshot_id;
	struct cs_index pinned, again;
	int pin;

	random_file()->entry.size++;
	model_publish();
	cr_assert(base_outlasts_a_sweep(base_id));
	/* As a base, an index no longer keeps its files cached, so it cannot be pinned. */
	cr_assert_eq(cs_pin_open(&pinned, &sample.update.dataset, base_id), -ESTALE);

	pin = cs_pin_open(&pinned, &sample.update.dataset, 0);
	change_every_file();
	cr_assert(base_outlasts_a_sweep(base_id));
	cr_assert_eq(close(cs_pin_open(&again, &sample.update.dataset, pinned.snapshot_id)), 0);
	cs_index_close(&again);
	cs_index_close(&pinned);
	close(pin);
	cr_assert_not(base_outlasts_a_sweep(base_id));
}

Test(index_deltas, a_delta_without_its_base_is_outdated_if_it_was_replaced_and_else_damaged)
{
	const struct cs_dataset *dataset = &sample.update.dataset;
	char path[CS_PATH_MAX];
	struct cs_index index;
	int fd;

	random_file()->entry.size++;
	model_publish();
	fd = cs_open(sample_path(CS_FILE_INDEX), O_RDONLY);
	cr_assert_eq(unlink(cs_index_base_path(path, dataset, published->base.snapshot_id)), 0);
	cr_assert_eq(cs_index_map(&index, dataset, fd), -ESTALE);
	cr_assert_eq(cs_index_open(&index, dataset), -EBADMSG);
	close(fd);
}
