/*
 * Explains libcurl's error codes. Its own detailed messages are not used, since they may quote a
 * URL or a server's text, and either may hold a secret.
 */
#include "tools/net/http_error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static int fail(char why[HTTP_WHY_MAX], int rc, const char *reason)
{
	snprintf(why, HTTP_WHY_MAX, "%s", reason);
	return rc;
}

static int fail_to_connect(char why[HTTP_WHY_MAX], CURL *easy)
{
	long error = 0;

	curl_easy_getinfo(easy, CURLINFO_OS_ERRNO, &error);
	if (error == 0)
		error = ECONNREFUSED;
	snprintf(why, HTTP_WHY_MAX, "cannot connect to the server or its proxy: %s",
		 strerror((int)error));
	return -ECONNREFUSED;
}

int http_error_explain(char why[HTTP_WHY_MAX], CURL *easy, CURLcode code, long status)
{
	long proxy_status = 0;

	/* A proxy that refuses to open a tunnel is the cause, whatever the code. */
	curl_easy_getinfo(easy, CURLINFO_HTTP_CONNECTCODE, &proxy_status);
	if (proxy_status >= 300) {
		snprintf(why, HTTP_WHY_MAX, "the proxy answered HTTP %ld", proxy_status);
		return -ECONNREFUSED;
	}
	switch (code) {
	case CURLE_COULDNT_RESOLVE_HOST:
		return fail(why, -EHOSTUNREACH, "the server's name is unknown");
	case CURLE_COULDNT_RESOLVE_PROXY:
		return fail(why, -EHOSTUNREACH, "the proxy's name is unknown");
	case CURLE_COULDNT_CONNECT:
		return fail_to_connect(why, easy);
	case CURLE_OPERATION_TIMEDOUT:
		if (status == 0)
			return fail(why, -ETIMEDOUT, "connecting timed out");
		return fail(why, -ETIMEDOUT, "the reply took too long");
	case CURLE_ABORTED_BY_CALLBACK:
		/* Only the check for a stalled request aborts one in this way. */
		return fail(why, -ETIMEDOUT, "the server went silent (see --timeout)");
	case CURLE_PARTIAL_FILE:
		return fail(why, -ECONNRESET, "the reply was cut short");
	case CURLE_SSL_CONNECT_ERROR:
		return fail(why, -ECONNREFUSED, "the TLS handshake failed (does it speak HTTPS?)");
	case CURLE_PEER_FAILED_VERIFICATION:
		return fail(
			why, -EKEYREJECTED,
			"the server's certificate is not trusted, or is for another name (Larder uses the first that is set of AWS_CA_BUNDLE, CURL_CA_BUNDLE and SSL_CERT_FILE)");
	case CURLE_SSL_CACERT_BADFILE:
		return fail(why, -EKEYREJECTED,
			    "cannot read the trusted certificates (check AWS_CA_BUNDLE, "
			    "CURL_CA_BUNDLE and SSL_CERT_FILE)");
	case CURLE_TOO_MANY_REDIRECTS:
		return fail(why, -ELOOP, "it redirects more than 10 times");
	case CURLE_UNSUPPORTED_PROTOCOL:
		if (status / 100 == 3)
			return fail(why, -EPERM, "it redirects to a less safe protocol");
		return fail(why, -ECONNRESET, "the reply is not HTTP");
	default:
		return fail(why, -ECONNRESET, curl_easy_strerror(code));
	}
}
