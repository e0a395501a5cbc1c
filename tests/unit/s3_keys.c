#include <stdlib.h>

#include "tests/unit/support.h"
#include "tools/source/s3/s3.h"
#include "tools/util/clock.h"

#define EXPIRY 4102444800 /* the start of 2100 */

TestSuite(s3_keys, .init = scratch_create, .fini = scratch_remove);

static void give_keys_by_process(void)
{
	FILE *config = fopen(scratch_path("config"), "we");

	cr_assert_not_null(config);
	fputs("[default]\ncredential_process = echo '{\"AccessKeyId\": \"a\", "
	      "\"SecretAccessKey\": \"b\", \"Expiration\": \"2100-01-01T00:00:00Z\"}'\n",
	      config);
	cr_assert_eq(fclose(config), 0);
	clearenv();
	setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
	setenv("AWS_CONFIG_FILE", scratch_path("config"), 1);
}

/* The server's clock is set so that the keys have `life` seconds left. */
static void assert_renewed_after(time_t life, double seconds)
{
	static struct s3 s3;
	const double start = clock_now();
	char why[AWS_WHY_MAX];

	s3.skew = EXPIRY - life - time(NULL);
	cr_assert_geq(s3_refresh_keys(&s3, why), 0, "%s", why);
	cr_assert_geq(s3.refresh_at, start + seconds - 1);
	cr_assert_leq(s3.refresh_at, clock_now() + seconds);
}

Test(s3_keys, renewal_comes_15_minutes_early_or_halfway_through_a_short_life)
{
	give_keys_by_process();
	assert_renewed_after(3600, 2700);
	assert_renewed_after(900, 450);
}
