#include "tools/cluster/nodes.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cluster/hostlist.h"
#include "tools/cluster/wire.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

struct nodes_spec nodes_spec_of(const char *peers)
{
	const bool secure = strncmp(peers, "larders://", strlen("larders://")) == 0;
	const bool has_scheme = secure || strncmp(peers, "larder://", strlen("larder://")) == 0;

	return (struct nodes_spec){ secure, has_scheme ? strchr(peers, '/') + 2 : peers };
}

/* Returns the only host that passes, or NULL. */
static const struct host *find(const struct hostlist *list,
			       bool (*passes)(const struct host *host, const struct host *like),
			       const struct host *like)
{
	const struct host *found = NULL;

	for (const struct host *host = list->hosts; host < list->hosts + list->count; host++) {
		if (!passes(host, like))
			continue;
		if (found)
			return NULL;
		found = host;
	}
	return found;
}

static bool is_named(const struct host *host, const struct host *like)
{
	return strcasecmp(host->name, like->name) == 0 &&
	       (like->port < 0 || like->port == host->port);
}

static bool can_bind(const struct addrinfo *address)
{
	const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const bool bound = fd >= 0 && bind(fd, address->ai_addr, address->ai_addrlen) == 0;

	if (fd >= 0)
		close(fd);
	return bound;
}

static bool is_here(const struct host *host, const struct host *unused)
{
	struct host any_port = *host;
	struct addrinfo *addresses;
	bool here = false;

	(void)unused;
	any_port.port = 0;
	if (host_resolve(&addresses, &any_port) != 0)
		return false;
	for (const struct addrinfo *address = addresses; address && !here;
	     address = address->ai_next)
		here = can_bind(address);
	freeaddrinfo(addresses);
	return here;
}

static const struct host *find_named(const struct hostlist *list, const char *name)
{
	struct host like;

	return name && !host_parse(&like, name, strlen(name)) ? find(list, is_named, &like) : NULL;
}

/* `last` is what it was found to be before, or NULL. */
static const struct host *find_self_by_name(const struct hostlist *list, const char *last)
{
	char name[HOST_NAME_BYTES] = "";
	const struct host *self;

	gethostname(name, sizeof(name) - 1);
	self = find_named(list, text_getenv("SLURMD_NODENAME")) ?: find_named(list, name);
	*strchrnul(name, '.') = '\0';
	return self ?: find_named(list, name) ?: find_named(list, last);
}

/* Replaces a list's only name with its addresses: those of IPv4 if it has any, since a node may
 * have both. */
static bool resolve(struct hostlist *list)
{
	const struct host name = list->hosts[0];
	struct addrinfo *addresses;
	const int rc = host_resolve(&addresses, &name);
	int family = AF_INET6;
	bool fits = true;

	if (rc != 0) {
		report("cannot find the peers '%s': %s", name.name, gai_strerror(rc));
		return false;
	}
	list->count = 0;
	for (const struct addrinfo *address = addresses; address; address = address->ai_next)
		family = address->ai_family == AF_INET ? AF_INET : family;
	for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
		const struct host host = host_from_address(address->ai_addr, address->ai_addrlen);

		fits &= address->ai_family != family || hostlist_add(list, &host);
	}
	freeaddrinfo(addresses);
	if (!fits)
		report("cannot use the peers '%s': it has more than %d addresses", name.name,
		       CS_POOL_MAX);
	return fits;
}

/* A node that has only just started may not be in the DNS yet. */
static void add_latecomer(struct hostlist *list, const char *node)
{
	struct host host;

	if (!node || host_parse(&host, node, strlen(node)) ||
	    host.name[strspn(host.name,
			     strchr(host.name, ':') ? "0123456789abcdef:." : "0123456789.")] ||
	    !*host.name)
		return;
	host.port = list->hosts[0].port;
	hostlist_add(list, &host);
}

static int compare_hosts(const void *a, const void *b)
{
	const struct host *x = a, *y = b;

	return strverscmp(x->name, y->name) ?: x->port - y->port;
}

static bool store(struct cs_definition *definition, const struct hostlist *list,
		  const struct host *self)
{
	char members[CS_DEFINITION_MAX + HOST_TEXT_MAX], own[HOST_TEXT_MAX], *end = members;

	for (size_t i = 0; i < list->count && end < members + CS_DEFINITION_MAX; i++)
		end = strchr(host_format(stpcpy(end, i > 0 ? "," : ""), &list->hosts[i]), '\0');
	if (cs_definition_add(definition, CS_KEY_NODES, members) == 0 &&
	    cs_definition_add(definition, CS_KEY_SELF, host_format(own, self)) == 0)
		return true;
	report("cannot use so many peers: their names may take %d KiB", CS_DEFINITION_MAX >> 10);
	return false;
}

static bool define(struct cs_definition *definition, const char *last, struct hostlist *list)
{
	const char *peers = cs_definition_get(definition, NODES_KEY_PEERS, NULL);
	const char *node = cs_definition_get(definition, NODES_KEY_NODE, NULL);
	const char *fault = hostlist_parse(list, nodes_spec_of(peers).list, WIRE_PORT);
	const struct host *self;

	if (fault) {
		report("cannot use '%s' as --peers: %s", peers, fault);
		return false;
	}
	/* A name of this node alone is a pool of one, whether or not the DNS has it. */
	if (list->count == 1 && !(node ? find_named(list, node) : find_self_by_name(list, NULL))) {
		if (!resolve(list))
			return false;
		add_latecomer(list, node);
	}
	qsort(list->hosts, list->count, sizeof(*list->hosts), compare_hosts);
	self = node ? find_named(list, node) : find_self_by_name(list, last) ?: find(list, is_here, NULL);
	if (self)
		return store(definition, list, self);
	if (node)
		report("cannot be the node '%s': it is not just one of the peers '%s' (spell it as they do)",
		       node, peers);
	else
		report("cannot tell which of the peers '%s' this node is (name it with --node)",
		       peers);
	return false;
}

bool nodes_define(struct cs_definition *definition, const struct cs_definition *known)
{
	struct hostlist *list;
	bool done;

	if (!cs_definition_get(definition, NODES_KEY_PEERS, NULL))
		return true;
	list = malloc(sizeof(*list));
	if (!list)
		report("out of memory");
	done = list && define(definition, cs_definition_get(known, CS_KEY_SELF, NULL), list);
	free(list);
	return done;
}
