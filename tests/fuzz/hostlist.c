#include "tools/cluster/hostlist.h"

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct hostlist list;
	char *text = strndup((const char *)data, size), formatted[HOST_TEXT_MAX];
	const char *problem = hostlist_parse(&list, text, 1);

	/* Each goes into a URL, and into a list with commas. */
	for (size_t i = 0; !problem && i < list.count; i++)
		assert(list.hosts[i].port > 0 &&
		       !strpbrk(host_format(formatted, &list.hosts[i]), ",/@?# \r\n"));
	free(text);
	return 0;
}
