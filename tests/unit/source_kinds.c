#include "tests/unit/support.h"
#include "tools/options/options.h"
#include "tools/source/address.h"

static bool is_flag_of_fill(const char *key)
{
	for (int id = 0; id < OPTION_COUNT; id++)
		if (strcmp(option_name(id), key) == 0)
			return option_in_scope(id, SCOPE_FILL);
	return false;
}

/* `start` is a scheme with its "://". */
static void assert_complete(const char *start)
{
	const struct source_kind *kind = source_kind_of(start);
	char slashes[SOURCE_SCHEME_LIST_MAX + 1];

	cr_assert(kind->name && kind->remedy && kind->open && kind->address_problem, "%s", start);
	snprintf(slashes, sizeof(slashes), "%s/", start);
	cr_assert_not_null(kind->address_problem(start), "%s", start);
	cr_assert_not_null(kind->address_problem(slashes), "%s", slashes);
	for (size_t i = 0; i < SOURCE_OPTIONS_MAX && kind->options[i].key; i++)
		cr_assert(is_flag_of_fill(kind->options[i].key), "%s", kind->options[i].key);
}

Test(source_kinds, every_scheme_that_messages_list_has_a_complete_descriptor)
{
	char list[SOURCE_SCHEME_LIST_MAX];
	unsigned count = 0;
	char *rest;

	source_list_schemes(list);
	for (char *word = strtok_r(list, ", ", &rest); word; word = strtok_r(NULL, ", ", &rest)) {
		if (strcmp(word, "or") == 0)
			continue;
		assert_complete(word);
		count++;
	}
	cr_assert_geq(count, 5);
}

static void assert_split(const char *given, const char *tree, const char *archive)
{
	char address[PATH_MAX], found_tree[PATH_MAX], name[PATH_MAX];
	const char *found_archive;

	cr_assert(address_canonical(address, given), "%s", given);
	found_archive = address_split(address, found_tree, name);
	cr_assert_str_eq(found_tree, tree);
	cr_assert_str_eq(found_archive ? found_archive : "", archive);
}

Test(source_kinds, the_kind_decides_whether_an_address_is_an_archive_and_how_it_is_named)
{
	assert_split("S3://bucket/Key//", "s3://bucket/Key", "");
	assert_split("s3://bucket/a%20b.tar", "s3://bucket", "a%20b.tar");
	assert_split("s3://bucket/a.tar//", "s3://bucket/a.tar", "");
	assert_split("s3://bucket.zip", "s3://bucket.zip", "");
	assert_split("http://127.0.0.1/a%20b.tar", "http://127.0.0.1", "a b.tar");
	assert_split("larders://127.0.0.1/a.tar", "larders://127.0.0.1/a.tar", "");
	assert_split("/", "/", "");
}
