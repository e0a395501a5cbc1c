/* Finds the trusted certificates. The curl program reads these variables, but libcurl does not. */
#include "tools/net/tls.h"

#include <unistd.h>

#include "tools/util/text.h"

/*
 * Returns NULL if libcurl's default will do. A libcurl that was built on another system, as the
 * tarball's was, may have a default that does not exist here.
 */
static const char *system_bundle(void)
{
	static const char *const usual[] = {
		"/etc/ssl/certs/ca-certificates.crt",
		"/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/ssl/ca-bundle.pem",
		"/etc/ssl/cert.pem",
	};
	const char *built_in = curl_version_info(CURLVERSION_NOW)->cainfo;

	if (!built_in || access(built_in, R_OK) == 0)
		return NULL;
	for (size_t i = 0; i < sizeof(usual) / sizeof(*usual); i++)
		if (access(usual[i], R_OK) == 0)
			return usual[i];
	return NULL;
}

void tls_set_authorities(CURL *easy, const char *bundle)
{
	const char *dir = text_getenv("SSL_CERT_DIR");

	if (!bundle)
		bundle = text_getenv("CURL_CA_BUNDLE");
	if (!bundle)
		bundle = text_getenv("SSL_CERT_FILE");
	if (!bundle)
		bundle = system_bundle();
	if (bundle)
		curl_easy_setopt(easy, CURLOPT_CAINFO, bundle);
	/* With a bundle and no SSL_CERT_DIR, this turns off libcurl's default directory. */
	if (bundle || dir)
		curl_easy_setopt(easy, CURLOPT_CAPATH, dir);
}
