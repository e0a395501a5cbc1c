/*
 * Gets temporary keys over HTTP from one of three services: STS, in exchange for a web identity
 * token; the agent of an ECS or EKS container; or the metadata service of an EC2 instance.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tools/aws/credentials.h"
#include "tools/aws/sign.h"
#include "tools/net/http.h"
#include "tools/net/xml.h"
#include "tools/util/clock.h"
#include "tools/util/file.h"
#include "tools/util/text.h"

#define ATTEMPTS_MAX 3
#define BACKOFF_HEAD_START 2 /* with so few attempts, the shortest pauses are skipped */
#define STATUS_NOT_FOUND 404
#define STATUS_TOO_MANY_REQUESTS 429

#define TOKEN_FILE_MAX 20000 /* the most that STS takes */
#define STS_TIMEOUT_SECONDS 10
#define STS_URL_MAX (SIGN_REGION_MAX + sizeof("https://sts..amazonaws.com.cn"))
#define EXPIRY_MAX 64

#define CONTAINER_HOST "http://169.254.170.2"

#define INSTANCE_HOST "http://169.254.169.254"
#define INSTANCE_ROLES "/latest/meta-data/iam/security-credentials/"
#define INSTANCE_TOKEN_MAX 1024
#define SYSFS_FILE_MAX 256

/* A container's agent and an instance's metadata are close by, and no proxy can reach them. */
static const struct http_settings local_settings = { .timeout = 2, .direct = true };

struct request {
	enum http_method method;
	const char *base, *path;
	const char *header_name, *header_value; /* no header is sent if the value is NULL */
	const char *form;			/* the body of a POST, or NULL */
};

static int send_request(struct http *http, const struct request *request)
{
	struct url url;

	url_start(&url, request->base);
	/* If both parts have a slash where they meet, the base loses its own. */
	if (*request->path == '/' && url.length > 0 && url.text[url.length - 1] == '/')
		url.length--;
	url_add(&url, request->path);
	http_begin(http, request->method, &url);
	if (request->header_value)
		http_header(http, request->header_name, "%s", request->header_value);
	if (request->form)
		http_set_form(http, request->form);
	return http_perform(http);
}

static int send_with_retries(struct http *http, const struct request *request)
{
	for (unsigned attempt = 1;; attempt++) {
		const int rc = send_request(http, request);
		const bool is_transient = rc < 0 || http->reply.status >= STATUS_TOO_MANY_REQUESTS;

		if (!is_transient || attempt == ATTEMPTS_MAX)
			return rc;
		clock_sleep_until(clock_now() + clock_backoff(attempt + BACKOFF_HEAD_START));
	}
}

/* Returns 0 with the response in `http->body`, -ENOENT if the status was 404, or else -EIO. */
static int call(struct http *http, const struct request *request, const char *service,
		char why[AWS_WHY_MAX])
{
	const int rc = send_with_retries(http, request);
	char code[XML_CODE_MAX];

	if (rc < 0) {
		snprintf(why, AWS_WHY_MAX, "cannot get credentials from %s: %s", service,
			 http->why);
		return -EIO;
	}
	if (http_succeeded(http) && http->body)
		return 0;
	xml_find_code(http->body, http->body_length, code);
	snprintf(why, AWS_WHY_MAX, "cannot get credentials from %s: HTTP %ld%s%s", service,
		 http->reply.status, *code ? ", " : "", code);
	return http->reply.status == STATUS_NOT_FOUND ? -ENOENT : -EIO;
}

/* Calls a service that responds with the keys in JSON. Returns 1 or an error. */
static int call_for_json(struct credentials *out, struct http *http, const struct request *request,
			 char why[AWS_WHY_MAX])
{
	const int rc = call(http, request, out->provider, why);

	if (rc < 0)
		return rc;
	return credentials_from_json(out, http->body, why);
}

/* On success, the caller frees *out. */
static int read_token(char **out, const char *path, char why[AWS_WHY_MAX])
{
	const int rc = file_read(out, path, TOKEN_FILE_MAX);

	if (rc < 0) {
		snprintf(why, AWS_WHY_MAX, "cannot read the token in '%.160s': %s", path,
			 strerror(-rc));
		return rc;
	}
	text_trim(*out);
	return 0;
}

/* STS. */

static const char *session_name(const struct profile *profile)
{
	const char *name = text_getenv("AWS_ROLE_SESSION_NAME");

	if (!name)
		name = profile_get(profile, "role_session_name");
	return name ? name : "larder";
}

static int build_sts_form(struct url *form, const struct profile *profile, const char *token_file,
			  const char *role, char why[AWS_WHY_MAX])
{
	char *token;
	const int rc = read_token(&token, token_file, why);

	if (rc < 0)
		return rc;
	url_start(form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=");
	url_add_value(form, role);
	url_add(form, "&RoleSessionName=");
	url_add_value(form, session_name(profile));
	url_add(form, "&WebIdentityToken=");
	url_add_value(form, token);
	free(token);
	if (form->overflowed) {
		snprintf(why, AWS_WHY_MAX, "the token in '%.160s' is too long", token_file);
		return -EFBIG;
	}
	return 0;
}

/* Returns the endpoint that the user has set, or else writes the region's to `buffer`. */
static const char *sts_endpoint(const struct profile *profile, char buffer[STS_URL_MAX])
{
	const char *endpoint = profile_endpoint(profile, "sts");
	const char *region = profile_region(profile);

	if (endpoint)
		return endpoint;
	if (!region || !sign_is_region(region))
		region = SIGN_DEFAULT_REGION;
	snprintf(buffer, STS_URL_MAX, "https://sts.%s.%s", region, sign_domain(region));
	return buffer;
}

static int parse_sts_response(struct credentials *out, const char *xml, size_t length,
			      char why[AWS_WHY_MAX])
{
	struct credentials found;
	char expiry[EXPIRY_MAX];

	xml_find(xml, length, "/Credentials/AccessKeyId", found.id, sizeof(found.id));
	xml_find(xml, length, "/Credentials/SecretAccessKey", found.secret, sizeof(found.secret));
	xml_find(xml, length, "/Credentials/SessionToken", found.token, sizeof(found.token));
	xml_find(xml, length, "/Credentials/Expiration", expiry, sizeof(expiry));
	return credentials_set(out, found.id, found.secret, found.token, expiry, why);
}

int credentials_from_web_identity(struct credentials *out, const struct profile *profile,
				  const char *token_file, const char *role, char why[AWS_WHY_MAX])
{
	const struct http_settings settings = {
		.timeout = STS_TIMEOUT_SECONDS,
		.ca_bundle = profile_ca_bundle(profile),
	};
	struct request request = { .method = HTTP_POST, .path = "/" };
	char regional_url[STS_URL_MAX];
	struct http http;
	struct url form;
	int rc;

	out->provider = "STS";
	if (!role) {
		snprintf(why, AWS_WHY_MAX, "a web identity token needs a role (set AWS_ROLE_ARN)");
		return -EINVAL;
	}
	rc = build_sts_form(&form, profile, token_file, role, why);
	if (rc < 0)
		return rc;
	request.base = sts_endpoint(profile, regional_url);
	request.form = form.text;

	http_init(&http, &settings);
	rc = call(&http, &request, out->provider, why);
	if (rc == 0)
		rc = parse_sts_response(out, http.body, http.body_length, why);
	http_release(&http);
	return rc;
}

/* A container's agent. */

/* Returns whether the host is on loopback, or at the address of the agent of ECS or EKS. */
static bool is_this_machine(const char *host)
{
	static const char *const known[] = {
		"localhost", "[::1]", "169.254.170.2", "169.254.170.23", "[fd00:ec2::23]",
	};
	struct in_addr address;

	for (size_t i = 0; i < sizeof(known) / sizeof(*known); i++)
		if (strcmp(host, known[i]) == 0)
			return true;
	if (inet_pton(AF_INET, host, &address) != 1)
		return false;
	return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

/* Keys must not cross a network in the clear. */
static bool is_safe_for_keys(const char *url)
{
	bool is_safe = false;
	char *host = NULL;
	CURLU *parsed;

	if (strncmp(url, "https://", strlen("https://")) == 0)
		return true;
	if (strncmp(url, "http://", strlen("http://")) != 0)
		return false;
	/* The host is found by libcurl's own parser, so it is the one that libcurl will reach. */
	parsed = curl_url();
	if (parsed && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
	    curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK)
		is_safe = is_this_machine(host);
	curl_free(host);
	curl_url_cleanup(parsed);
	return is_safe;
}

/* Sets the request's base and path. Returns 1, 0 if the environment names no agent, or an error. */
static int locate_container_agent(struct request *request, char why[AWS_WHY_MAX])
{
	const char *path = text_getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
	const char *url = text_getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI");

	if (path) {
		/* Without the slash, the path would become part of the host's name. */
		if (*path != '/') {
			stpcpy(why,
			       "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI must start with a slash");
			return -EINVAL;
		}
		request->base = CONTAINER_HOST;
		request->path = path;
		return 1;
	}
	if (!url)
		return 0;
	if (!is_safe_for_keys(url)) {
		stpcpy(why,
		       "AWS_CONTAINER_CREDENTIALS_FULL_URI must use HTTPS, or name this machine");
		return -EINVAL;
	}
	request->base = url;
	request->path = "";
	return 1;
}

int credentials_from_container(struct credentials *out, char why[AWS_WHY_MAX])
{
	const char *token_file = text_getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
	struct request request = {
		.method = HTTP_GET,
		.header_name = "Authorization",
		.header_value = text_getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN"),
	};
	char *token = NULL;
	struct http http;
	int rc;

	out->provider = "the container's agent";
	rc = locate_container_agent(&request, why);
	if (rc <= 0)
		return rc;
	if (token_file) {
		rc = read_token(&token, token_file, why);
		if (rc < 0)
			return rc;
		request.header_value = token;
	}
	http_init(&http, &local_settings);
	rc = call_for_json(out, &http, &request, why);
	http_release(&http);
	free(token);
	return rc;
}

/* An EC2 instance's metadata. */

static bool file_starts_with(const char *path, const char *prefix)
{
	char *text;
	bool matches;

	if (file_read(&text, path, SYSFS_FILE_MAX) < 0)
		return false;
	matches = strncasecmp(text, prefix, strlen(prefix)) == 0;
	free(text);
	return matches;
}

static bool is_ec2(void)
{
	return file_starts_with("/sys/class/dmi/id/sys_vendor", "Amazon EC2") ||
	       file_starts_with("/sys/hypervisor/uuid", "ec2");
}

/* Returns NULL if there is no metadata service to ask. */
static const char *instance_endpoint(void)
{
	const char *disabled = text_getenv("AWS_EC2_METADATA_DISABLED");
	const char *endpoint = text_getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT");

	if (disabled && strcasecmp(disabled, "true") == 0)
		return NULL;
	if (endpoint)
		return endpoint;
	/* Anywhere but on EC2, a request to the usual address would only wait for its timeout. */
	return is_ec2() ? INSTANCE_HOST : NULL;
}

/* Version 2 of the service needs a token with each request. */
static int get_instance_token(char token[INSTANCE_TOKEN_MAX], struct http *http, const char *base,
			      const char *service, char why[AWS_WHY_MAX])
{
	const struct request request = {
		.method = HTTP_PUT,
		.base = base,
		.path = "/latest/api/token",
		.header_name = "X-aws-ec2-metadata-token-ttl-seconds",
		.header_value = "60",
	};
	const int rc = call(http, &request, service, why);

	if (rc < 0)
		return rc;
	snprintf(token, INSTANCE_TOKEN_MAX, "%s", text_trim(http->body));
	return 0;
}

/* Asks for a token, then for the name of the instance's role, and then for that role's keys. */
static int call_instance(struct credentials *out, struct http *http, const char *base,
			 char why[AWS_WHY_MAX])
{
	char token[INSTANCE_TOKEN_MAX];
	struct request request = {
		.method = HTTP_GET,
		.base = base,
		.path = INSTANCE_ROLES,
		.header_name = "X-aws-ec2-metadata-token",
		.header_value = token,
	};
	struct url role_path;
	int rc = get_instance_token(token, http, base, out->provider, why);

	if (rc < 0)
		return rc;
	rc = call(http, &request, out->provider, why);
	if (rc == -ENOENT)
		return 0; /* The instance has no role. */
	if (rc < 0)
		return rc;
	http->body[strcspn(http->body, "\r\n")] = '\0';
	url_start(&role_path, INSTANCE_ROLES);
	url_add_value(&role_path, http->body);
	request.path = role_path.text;
	return call_for_json(out, http, &request, why);
}

int credentials_from_instance(struct credentials *out, char why[AWS_WHY_MAX])
{
	const char *base = instance_endpoint();
	struct http http;
	int rc;

	out->provider = "the instance's metadata";
	if (!base)
		return 0;
	http_init(&http, &local_settings);
	rc = call_instance(out, &http, base, why);
	http_release(&http);
	return rc;
}
