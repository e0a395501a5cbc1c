#include "cachestore/host/read/cache.h"

#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/write/cache_admin.h"
#include "tests/unit/support.h"

TestSuite(cache, .init = scratch_create, .fini = scratch_remove);

Test(cache, a_prefix_can_be_read_back_from_its_name)
{
	static const char *const prefixes[] = { "/", "/a/b", "/a+b", "/a%2Bb", "/%", "/\xff \n" };
	char name[CS_NAME_MAX], prefix[CS_NAME_MAX];

	for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
		cs_cache_name_of(name, prefixes[i]);
		cr_assert_null(strchr(name, '/'));
		cr_assert(cs_cache_prefix_of(prefix, name));
		cr_assert_str_eq(prefix, prefixes[i]);
	}
}

Test(cache, prefixes_of_any_length_have_different_names)
{
	char prefix[1000] = "/", name[CS_NAME_MAX], previous[CS_NAME_MAX] = "";

	for (size_t length = 1; length + 1 < sizeof(prefix); length++) {
		prefix[length] = length % 2 ? '+' : 'x';
		cs_cache_name_of(name, prefix);
		check(strlen(name) < CS_NAME_MAX && strcmp(name, previous) != 0);
		stpcpy(previous, name);
	}
	cr_assert_not(cs_cache_prefix_of(previous, name));
}

Test(cache, a_path_is_within_a_directory_only_by_whole_names)
{
	cr_assert(cs_path_within("/a/b", "/a"));
	cr_assert(cs_path_within("/a", "/a"));
	cr_assert(cs_path_within("/a", "/"));
	cr_assert_not(cs_path_within("/ab", "/a"));
	cr_assert_not(cs_path_within("/", "/a"));
}

Test(cache, a_watch_follows_announcements_and_a_replaced_cache)
{
	static struct cs_watch watch;
	uint64_t count;

	cr_assert_eq(cs_watch_attach(&watch, scratch), -ENOENT);
	cr_assert_eq(cs_cache_prepare(scratch), 0);
	cr_assert_eq(cs_watch_attach(&watch, scratch), 1);
	count = cs_watch_count(&watch);
	cr_assert_eq(cs_cache_announce(scratch), 0);
	cr_assert_neq(cs_watch_count(&watch), count);
	cr_assert_eq(cs_watch_attach(&watch, scratch), 0);

	cr_assert_eq(unlink(scratch_path(CS_FILE_CACHE)), 0);
	cr_assert_eq(cs_cache_prepare(scratch), 0);
	cr_assert_eq(cs_watch_attach(&watch, scratch), 1);
}

Test(cache, only_incompatible_features_that_are_unknown_are_refused)
{
	struct cs_disk_header header = cs_header_make(CS_MAGIC_CACHE, NULL);

	header.compat = ~0U;
	cr_assert_eq(cs_header_check(&header, CS_MAGIC_CACHE, NULL), 0);
	cr_assert_eq(cs_header_check(&header, CS_MAGIC_PACK, NULL), -EBADMSG);
	header.incompat = 1U << 31;
	cr_assert_eq(cs_header_check(&header, CS_MAGIC_CACHE, NULL), -EPROTO);
}
