#include "tools/agent/descriptors.h"

#include <sys/param.h>
#include <unistd.h>

/* For the event loops, the write_lock, the packs that are being written, and the libraries. */
#define RESERVED 32
/* One each for clients, the table and drafts, two for the writer, and three for fetches. */
#define SHARES 8
/* With less, one slow file would hold up every other. */
#define SHARE_MIN 2
#define RECENT_MAX 512
#define WAITING_MIN 8
#define WAITING_MAX 16384

struct descriptors descriptors_divide(void)
{
	const long spare = sysconf(_SC_OPEN_MAX) - RESERVED;
	const size_t share = MAX(spare / SHARES, SHARE_MIN);
	const size_t waiting = MAX(2 * share, WAITING_MIN);

	return (struct descriptors){
		.clients = share,
		.fetches = share,
		.recent = MIN(share, RECENT_MAX),
		.waiting = MIN(waiting, WAITING_MAX),
		.drafts = share / 2,
	};
}
