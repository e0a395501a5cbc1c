/* Chooses the certificate authorities that an HTTPS request trusts. */
#ifndef TOOLS_NET_TLS_H
#define TOOLS_NET_TLS_H

#include <curl/curl.h>

/*
 * Has the handle trust the file `bundle`. If that is NULL, it takes the first of CURL_CA_BUNDLE,
 * SSL_CERT_FILE and the system's bundle. It also trusts the directory SSL_CERT_DIR.
 */
void tls_set_authorities(CURL *easy, const char *bundle);

#endif
