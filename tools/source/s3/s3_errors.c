/*
 * Makes sense of S3's refusals, and mends what can be mended: the region, the clock and the keys.
 * Only an error's code is ever shown, since its message may repeat the request's token.
 */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "tools/net/xml.h"
#include "tools/source/s3/s3.h"

#define SKEW_MIN 30
#define REJECTIONS_MAX 3

struct refusal {
	struct s3 *s3;
	struct web_request *request;
	const struct http_reply *reply;
	char code[XML_CODE_MAX];
};

static __attribute__((format(printf, 3, 4))) int say(const struct refusal *refusal, int rc,
						     const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(refusal->request->why, sizeof(refusal->request->why), format, args);
	va_end(args);
	return rc;
}

/* `codes` has a space before and after each. */
static bool is_among(const struct refusal *refusal, const char *codes)
{
	char word[XML_CODE_MAX + sizeof("  ")];

	snprintf(word, sizeof(word), " %s ", refusal->code);
	return strstr(codes, word);
}

static bool repeats_token(const struct refusal *refusal)
{
	const char *token = refusal->s3->keys.token;

	return *token && strstr(refusal->code, token);
}

static bool correct_region(const struct refusal *refusal)
{
	const struct http *http = &refusal->request->http;
	char region[HTTP_FIELD_MAX];

	if (!xml_find(http->body, http->body_length, "/Error/Region", region, sizeof(region)) ||
	    (*refusal->reply->region && refusal->reply->status / 100 == 3))
		stpcpy(region, refusal->reply->region);
	if (!sign_is_region(region) || strcmp(region, refusal->s3->region) == 0)
		return false;
	stpcpy(refusal->s3->region, region);
	return true;
}

static bool correct_clock(const struct refusal *refusal)
{
	const time_t skew = refusal->reply->date - time(NULL);

	if (!is_among(refusal, " RequestTimeTooSkewed RequestExpired ") ||
	    refusal->reply->date < 0 || labs(skew - refusal->s3->skew) < SKEW_MIN)
		return false;
	refusal->s3->skew = skew;
	return true;
}

static int renew_keys(const struct refusal *refusal)
{
	struct s3 *s3 = refusal->s3;
	const char *provider = s3->keys.provider;
	int rc = 0;

	if (atomic_exchange(&s3->web.accepted, false))
		s3->rejections = 0;
	if (s3->rejections < REJECTIONS_MAX) {
		s3->rejections++;
		rc = s3_refresh_keys(s3, refusal->request->why);
	}
	if (rc != 0)
		return rc > 0 ? SOURCE_AGAIN : SOURCE_FATAL;
	if (is_among(refusal, " ExpiredToken TokenRefreshRequired "))
		return say(refusal, SOURCE_FATAL,
			   "the credentials from %s have expired (%s; renew them)", provider,
			   refusal->code);
	if (is_among(refusal, " SignatureDoesNotMatch "))
		return say(refusal, SOURCE_FATAL, "the secret key from %s is wrong (%s)", provider,
			   refusal->code);
	return say(refusal, SOURCE_FATAL,
		   "the server does not know the credentials from %s (%s; is the endpoint right?)",
		   provider, refusal->code);
}

/* Call with the lock. Returns 0 if the refusal has another cause. */
static int mend(const struct refusal *refusal)
{
	struct s3 *s3 = refusal->s3;

	if (refusal->request->epoch != s3->epoch)
		return SOURCE_AGAIN;
	if (correct_region(refusal) || correct_clock(refusal)) {
		s3->epoch++;
		return SOURCE_AGAIN;
	}
	if (s3->has_keys &&
	    is_among(refusal, " ExpiredToken TokenRefreshRequired InvalidToken InvalidTokenId "
			      "InvalidAccessKeyId InvalidSecurity SignatureDoesNotMatch "))
		return renew_keys(refusal);
	return 0;
}

static const char *hint_for_denial(const struct s3 *s3)
{
	if (s3->anonymous)
		return "it is not public; leave out --no-sign-request";
	if (!s3->has_keys)
		return "no credentials found; set AWS_PROFILE or AWS_ACCESS_KEY_ID";
	if (s3->requester_pays)
		return "check the policy for these credentials";
	return "check the policy for these credentials, or whether it needs --requester-pays";
}

static int describe(const struct refusal *refusal, int rc)
{
	const struct s3 *s3 = refusal->s3;
	char *why = refusal->request->why;

	if (is_among(refusal, " NoSuchBucket InvalidBucketName "))
		return say(refusal, SOURCE_FATAL, "there is no bucket '%.64s' at %.100s",
			   s3->bucket,
			   s3->endpoint ?: "AWS (for another store, pass --endpoint-url)");
	if (is_among(refusal, " InvalidObjectState "))
		return say(refusal, -EACCES,
			   "it is archived (InvalidObjectState; restore it first)");
	if (is_among(refusal, " AccessDenied AllAccessDisabled "))
		return say(refusal, -EACCES, "access denied (%s)", hint_for_denial(s3));
	if (*refusal->code)
		snprintf(strrchr(why, ')'), XML_CODE_MAX + sizeof(", )"), ", %s)", refusal->code);
	if (is_among(refusal, " SlowDown SlowDownRead Throttling RequestLimitExceeded "))
		return SOURCE_THROTTLED;
	return is_among(refusal, " RequestTimeout ") ? -ETIMEDOUT : rc;
}

int s3_explain(struct web *web, struct web_request *request, int rc)
{
	struct refusal refusal = { (struct s3 *)web, request, &request->http.reply };
	const long status = refusal.reply->status;
	int mended = 0;

	xml_find_code(request->http.body, request->http.body_length, refusal.code);
	pthread_mutex_lock(&refusal.s3->lock);
	if (repeats_token(&refusal))
		*refusal.code = '\0';
	if (status <= 403)
		mended = mend(&refusal);
	rc = mended ?: describe(&refusal, rc);
	pthread_mutex_unlock(&refusal.s3->lock);
	return rc;
}
