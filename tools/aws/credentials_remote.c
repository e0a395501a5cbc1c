/* The credentials that a service hands out: STS, a container's agent, or an instance's metadata. */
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

#define ATTEMPTS 3
#define TOKEN_FILE_MAX 20000 /* the most that STS takes */
#define CONTAINER_HOST "http://169.254.170.2"
#define INSTANCE_HOST "http://169.254.169.254"
#define INSTANCE_ROLES "/latest/meta-data/iam/security-credentials/"

static const struct http_settings local_settings = { .timeout = 2, .direct = true };

struct request {
	enum http_method method;
	const char *base, *path;
	const char *header, *value; /* or NULL */
	const char *form;
};

static int send_request(struct http *http, const struct request *request)
{
	struct url url;

	url_start(&url, request->base);
	if (*request->path == '/' && url.length > 0 && url.text[url.length - 1] == '/')
		url.length--;
	url_add(&url, request->path);
	http_begin(http, request->method, &url);
	if (request->value)
		http_header(http, request->header, "%s", request->value);
	if (request->form)
		http_set_form(http, request->form);
	return http_perform(http);
}

/* On success the answer is the request's body. -ENOENT: the status was 404. */
static int call(struct http *http, const struct request *request, const char *service,
		char why[AWS_WHY_MAX])
{
	char code[XML_CODE_MAX];
	int rc = send_request(http, request);

	for (unsigned attempt = 1; attempt < ATTEMPTS && (rc < 0 || http->reply.status >= 429);
	     attempt++) {
		clock_sleep_until(clock_now() + clock_backoff(attempt + 2));
		rc = send_request(http, request);
	}
	if (rc == 0 && http_succeeded(http) && http->body)
		return 0;
	xml_find_code(http->body, http->body_length, code);
	if (rc < 0)
		snprintf(why, AWS_WHY_MAX, "cannot get credentials from %s: %s", service,
			 http->why);
	else
		snprintf(why, AWS_WHY_MAX, "cannot get credentials from %s: HTTP %ld%s%s", service,
			 http->reply.status, *code ? ", " : "", code);
	return rc == 0 && http->reply.status == 404 ? -ENOENT : -EIO;
}

static int read_token(char **out, const char *path, char why[AWS_WHY_MAX])
{
	int rc = file_read(out, path, TOKEN_FILE_MAX);

	if (rc < 0)
		snprintf(why, AWS_WHY_MAX, "cannot read the token in '%.160s': %s", path,
			 strerror(-rc));
	else
		text_trim(*out);
	return rc;
}

static int from_xml(struct credentials *out, const struct http *http, char why[AWS_WHY_MAX])
{
	struct credentials found;
	char expiry[64];

	xml_find(http->body, http->body_length, "/Credentials/AccessKeyId", found.id,
		 sizeof(found.id));
	xml_find(http->body, http->body_length, "/Credentials/SecretAccessKey", found.secret,
		 sizeof(found.secret));
	xml_find(http->body, http->body_length, "/Credentials/SessionToken", found.token,
		 sizeof(found.token));
	xml_find(http->body, http->body_length, "/Credentials/Expiration", expiry, sizeof(expiry));
	return credentials_set(out, found.id, found.secret, found.token, expiry, why);
}

static const char *session_name(const struct profile *profile)
{
	const char *name = text_variable("AWS_ROLE_SESSION_NAME");

	return name ?: profile_get(profile, "role_session_name") ?: "larder";
}

int credentials_from_web_identity(struct credentials *out, const struct profile *profile,
				  const char *token_file, const char *role, char why[AWS_WHY_MAX])
{
	const struct http_settings settings = { .timeout = 10,
						.ca_bundle = profile_ca_bundle(profile) };
	const char *region = profile_region(profile), *endpoint = profile_endpoint(profile, "sts");
	char usual[SIGN_REGION_MAX + sizeof("https://sts..amazonaws.com.cn")], *token;
	struct http http;
	struct url form;
	int rc;

	out->origin = "STS";
	if (!role) {
		snprintf(why, AWS_WHY_MAX, "a web identity token needs a role (set AWS_ROLE_ARN)");
		return -EINVAL;
	}
	if ((rc = read_token(&token, token_file, why)) < 0)
		return rc;
	url_start(&form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=");
	url_add_value(&form, role);
	url_add(&form, "&RoleSessionName=");
	url_add_value(&form, session_name(profile));
	url_add(&form, "&WebIdentityToken=");
	url_add_value(&form, token);
	free(token);
	if (form.overflowed) {
		snprintf(why, AWS_WHY_MAX, "the token in '%.160s' is too long", token_file);
		return -EFBIG;
	}
	region = region && sign_is_region(region) ? region : SIGN_USUAL_REGION;
	snprintf(usual, sizeof(usual), "https://sts.%s.%s", region, sign_domain(region));

	http_init(&http, &settings);
	rc = call(&http, &(struct request){ HTTP_POST, endpoint ?: usual, "/", .form = form.text },
		  out->origin, why);
	if (rc == 0)
		rc = from_xml(out, &http, why);
	http_release(&http);
	return rc;
}

/* Keys must not cross a network in the clear. */
static bool is_safe_for_keys(const char *url)
{
	static const char *const hosts[] = { "localhost", "[::1]", "169.254.170.2",
					     "169.254.170.23", "[fd00:ec2::23]" };
	CURLU *parsed = curl_url();
	bool safe = strncmp(url, "https://", strlen("https://")) == 0;
	struct in_addr address;
	char *host = NULL;

	if (parsed && strncmp(url, "http://", strlen("http://")) == 0 &&
	    curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
	    curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK) {
		safe = inet_pton(AF_INET, host, &address) == 1 &&
		       ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
		for (size_t i = 0; i < sizeof(hosts) / sizeof(*hosts); i++)
			safe |= strcmp(host, hosts[i]) == 0;
	}
	curl_free(host);
	curl_url_cleanup(parsed);
	return safe;
}

int credentials_from_container(struct credentials *out, char why[AWS_WHY_MAX])
{
	const char *path = text_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
	const char *base =
		path ? CONTAINER_HOST : text_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
	const char *token_file = text_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
	struct request request = { HTTP_GET, base, path ?: "", "Authorization" };
	char *token = NULL;
	struct http http;
	int rc;

	out->origin = "the container's agent";
	if (!base)
		return 0;
	if (path ? *path != '/' : !is_safe_for_keys(base)) {
		snprintf(why, AWS_WHY_MAX, "AWS_CONTAINER_CREDENTIALS_%s",
			 path ? "RELATIVE_URI must start with a slash"
			      : "FULL_URI must use HTTPS, or name this machine");
		return -EINVAL;
	}
	if (token_file && (rc = read_token(&token, token_file, why)) < 0)
		return rc;
	request.value = token ?: text_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
	http_init(&http, &local_settings);
	rc = call(&http, &request, out->origin, why) ?: credentials_from_json(out, http.body, why);
	http_release(&http);
	free(token);
	return rc;
}

static bool file_starts_with(const char *path, const char *start)
{
	char *text = NULL;
	bool found =
		file_read(&text, path, 256) == 0 && strncasecmp(text, start, strlen(start)) == 0;

	free(text);
	return found;
}

/* NULL unless this is EC2, since elsewhere the usual address would only keep us waiting. */
static const char *instance_endpoint(void)
{
	const char *named = text_variable("AWS_EC2_METADATA_SERVICE_ENDPOINT");

	if (strcasecmp(text_variable("AWS_EC2_METADATA_DISABLED") ?: "", "true") == 0)
		return NULL;
	if (!named && (file_starts_with("/sys/class/dmi/id/sys_vendor", "Amazon EC2") ||
		       file_starts_with("/sys/hypervisor/uuid", "ec2")))
		return INSTANCE_HOST;
	return named;
}

static int call_instance(struct credentials *out, struct http *http, const char *base,
			 char why[AWS_WHY_MAX])
{
	struct request request = { HTTP_PUT, base, "/latest/api/token",
				   "X-aws-ec2-metadata-token-ttl-seconds", "60" };
	int rc = call(http, &request, out->origin, why);
	char session[1024];
	struct url path;

	if (rc < 0)
		return rc;
	snprintf(session, sizeof(session), "%s", text_trim(http->body));
	request = (struct request){ HTTP_GET, base, INSTANCE_ROLES, "X-aws-ec2-metadata-token",
				    session };
	rc = call(http, &request, out->origin, why);
	if (rc < 0)
		return rc == -ENOENT ? 0 : rc; /* it has no role */
	http->body[strcspn(http->body, "\r\n")] = '\0';
	url_start(&path, INSTANCE_ROLES);
	url_add_value(&path, http->body);
	request.path = path.text;
	return call(http, &request, out->origin, why)
		       ?: credentials_from_json(out, http->body, why);
}

int credentials_from_instance(struct credentials *out, char why[AWS_WHY_MAX])
{
	const char *base = instance_endpoint();
	struct http http;
	int rc;

	out->origin = "the instance's metadata";
	if (!base)
		return 0;
	http_init(&http, &local_settings);
	rc = call_instance(out, &http, base, why);
	http_release(&http);
	return rc;
}
