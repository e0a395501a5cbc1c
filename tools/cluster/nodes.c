/*
 * Turns --peers into the sorted list of a pool's nodes, and finds which of them this node is. A
 * fill stores both with the dataset, so that a miss needs no DNS.
 */
#include "tools/cluster/nodes.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cluster/hostlist.h"
#include "tools/cluster/wire.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

#define PLAIN_SCHEME "larder://"
#define TLS_SCHEME "larders://"

struct nodes_spec nodes_parse_spec(const char *peers)
{
	if (strncmp(peers, TLS_SCHEME, strlen(TLS_SCHEME)) == 0)
		return (struct nodes_spec){ .uses_tls = true, .hosts = peers + strlen(TLS_SCHEME) };
	if (strncmp(peers, PLAIN_SCHEME, strlen(PLAIN_SCHEME)) == 0)
		return (struct nodes_spec){ .hosts = peers + strlen(PLAIN_SCHEME) };
	return (struct nodes_spec){ .hosts = peers };
}

/* Returns the host that matches, or NULL if none does or several do. */
static const struct host *find_only(const struct hostlist *list,
				    bool (*matches)(const struct host *host, const void *arg),
				    const void *arg)
{
	const struct host *found = NULL;

	for (size_t i = 0; i < list->count; i++) {
		if (!matches(&list->hosts[i], arg))
			continue;
		if (found)
			return NULL;
		found = &list->hosts[i];
	}
	return found;
}

static bool has_name(const struct host *host, const void *arg)
{
	const struct host *wanted = arg;

	if (wanted->port >= 0 && wanted->port != host->port)
		return false;
	return strcasecmp(host->name, wanted->name) == 0;
}

/* `name` may have a port, and may be NULL. */
static const struct host *find_by_name(const struct hostlist *list, const char *name)
{
	struct host wanted;

	if (!name || host_parse(&wanted, name, strlen(name)) != NULL)
		return NULL;
	return find_only(list, has_name, &wanted);
}

static bool can_bind(const struct addrinfo *address)
{
	const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int rc;

	if (fd < 0)
		return false;
	rc = bind(fd, address->ai_addr, address->ai_addrlen);
	close(fd);
	return rc == 0;
}

/* An address belongs to this machine if a socket can be bound to it. */
static bool has_local_address(const struct host *host, const void *unused)
{
	struct host any_port = *host;
	struct addrinfo *addresses;
	bool is_local = false;

	(void)unused;
	any_port.port = 0;
	if (host_resolve(&addresses, &any_port) != 0)
		return false;
	for (const struct addrinfo *at = addresses; at && !is_local; at = at->ai_next)
		is_local = can_bind(at);
	freeaddrinfo(addresses);
	return is_local;
}

/* Tries Slurm's name for this node, then its host name, and then that without the domain. */
static const struct host *find_by_own_name(const struct hostlist *list)
{
	char name[HOST_NAME_BYTES] = "";
	const struct host *self = find_by_name(list, text_getenv("SLURMD_NODENAME"));

	if (self)
		return self;
	gethostname(name, sizeof(name) - 1);
	self = find_by_name(list, name);
	if (self)
		return self;
	*strchrnul(name, '.') = '\0';
	return find_by_name(list, name);
}

/* `node` is --node, and `previous_self` is what the last fill found. Either may be NULL. */
static const struct host *find_self(const struct hostlist *list, const char *node,
				    const char *previous_self)
{
	const struct host *self;

	if (node)
		return find_by_name(list, node);
	self = find_by_own_name(list);
	if (!self)
		self = find_by_name(list, previous_self);
	if (!self)
		self = find_only(list, has_local_address, NULL);
	return self;
}

/* A single name stands for all its addresses, unless it is this node's own: a pool of one. */
static bool is_dns_name_of_pool(const struct hostlist *list, const char *node)
{
	if (list->count != 1)
		return false;
	if (node)
		return find_by_name(list, node) == NULL;
	return find_by_own_name(list) == NULL;
}

/* A node may have an address of each family, and must count once. IPv4 is preferred. */
static int choose_family(const struct addrinfo *addresses)
{
	for (const struct addrinfo *at = addresses; at; at = at->ai_next)
		if (at->ai_family == AF_INET)
			return AF_INET;
	return AF_INET6;
}

/* Replaces the list's only name with its addresses. */
static bool resolve_dns_name(struct hostlist *list)
{
	const struct host name = list->hosts[0];
	struct addrinfo *addresses;
	const int rc = host_resolve(&addresses, &name);
	bool fits = true;
	int family;

	if (rc != 0) {
		report("cannot find the peers '%s': %s", name.name, gai_strerror(rc));
		return false;
	}
	family = choose_family(addresses);
	list->count = 0;
	for (const struct addrinfo *at = addresses; at && fits; at = at->ai_next) {
		const struct host host = host_from_address(at->ai_addr, at->ai_addrlen);

		if (at->ai_family == family)
			fits = hostlist_add(list, &host);
	}
	freeaddrinfo(addresses);
	if (!fits)
		report("cannot use the peers '%s': it has more than %d addresses", name.name,
		       CS_POOL_MAX);
	return fits;
}

static bool is_numeric_address(const char *name)
{
	const char *allowed = strchr(name, ':') ? "0123456789abcdef:." : "0123456789.";

	return *name && strspn(name, allowed) == strlen(name);
}

/* A node that has only just started may not be in the DNS yet, so an address in --node is added. */
static void add_own_address(struct hostlist *list, const char *node)
{
	struct host host;

	if (host_parse(&host, node, strlen(node)) != NULL || !is_numeric_address(host.name))
		return;
	host.port = list->hosts[0].port;
	hostlist_add(list, &host);
}

static int compare_hosts(const void *a, const void *b)
{
	const struct host *x = a, *y = b;
	const int by_name = strverscmp(x->name, y->name);

	return by_name != 0 ? by_name : x->port - y->port;
}

static bool add_to_definition(struct cs_definition *definition, const struct hostlist *list,
			      const struct host *self)
{
	char nodes[CS_DEFINITION_MAX + HOST_TEXT_MAX], self_text[HOST_TEXT_MAX];
	char *end = nodes;

	/* A list that is cut short here is too long for the definition, and is refused below. */
	for (size_t i = 0; i < list->count && end < nodes + CS_DEFINITION_MAX; i++) {
		if (i > 0)
			*end++ = ',';
		host_format(end, &list->hosts[i]);
		end += strlen(end);
	}
	host_format(self_text, self);
	if (cs_definition_add(definition, CS_KEY_NODES, nodes) == 0 &&
	    cs_definition_add(definition, CS_KEY_SELF, self_text) == 0)
		return true;
	report("cannot use so many peers: their names may take %d KiB", CS_DEFINITION_MAX >> 10);
	return false;
}

/* `list` is scratch space, which is too large for the stack. */
static bool define_pool(struct cs_definition *definition, const char *previous_self,
			struct hostlist *list)
{
	const char *peers = cs_definition_get(definition, NODES_KEY_PEERS, NULL);
	const char *node = cs_definition_get(definition, NODES_KEY_NODE, NULL);
	const char *problem = hostlist_parse(list, nodes_parse_spec(peers).hosts, WIRE_PORT);
	const struct host *self;

	if (problem) {
		report("cannot use '%s' as --peers: %s", peers, problem);
		return false;
	}
	if (is_dns_name_of_pool(list, node)) {
		if (!resolve_dns_name(list))
			return false;
		if (node)
			add_own_address(list, node);
	}
	qsort(list->hosts, list->count, sizeof(*list->hosts), compare_hosts);

	self = find_self(list, node, previous_self);
	if (self)
		return add_to_definition(definition, list, self);
	if (node)
		report("cannot use '%s' as --node: it must match exactly one of the peers '%s' (spell it as in that list)",
		       node, peers);
	else
		report("cannot tell which of the peers '%s' this node is (name it with --node)",
		       peers);
	return false;
}

bool nodes_define(struct cs_definition *definition, const struct cs_definition *previous)
{
	struct hostlist *list;
	bool is_defined;

	if (!cs_definition_get(definition, NODES_KEY_PEERS, NULL))
		return true;
	list = malloc(sizeof(*list));
	if (!list) {
		report("out of memory");
		return false;
	}
	is_defined = define_pool(definition, cs_definition_get(previous, CS_KEY_SELF, NULL), list);
	free(list);
	return is_defined;
}
