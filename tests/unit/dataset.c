#include "cachestore/host/read/dataset.h"

#include "cachestore/write/dataset_file.h"
#include "tests/unit/support.h"

Test(dataset, replacing_a_key_leaves_the_others_as_they_are)
{
	struct cs_definition definition = { 0 }, expected = { 0 };

	cr_assert_eq(cs_definition_add(&definition, "size-limit", "size=0"), 0);
	cr_assert_eq(cs_definition_add(&definition, "size", "1"), 0);
	cr_assert_eq(cs_definition_add(&definition, "last", "2"), 0);
	cr_assert_eq(cs_definition_replace(&definition, "size", "1000"), 0);
	cr_assert_str_eq(cs_definition_get(&definition, "size", NULL), "1000");

	cr_assert_eq(cs_definition_replace(&definition, "size", NULL), 0);
	cr_assert_eq(cs_definition_replace(&definition, "absent", NULL), 0);
	cr_assert_eq(cs_definition_replace(&expected, "size-limit", "size=0"), 0);
	cr_assert_eq(cs_definition_replace(&expected, "last", "2"), 0);
	cr_assert(cs_definition_equal(&definition, &expected));
}
