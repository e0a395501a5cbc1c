/*
 * Follows each thread's run of cold reads that lie close together. A signal handler may upset the
 * record, which at worst causes a needless readahead.
 */
#include "shim/dataset/sequential.h"

#include <sys/param.h>
#include <unistd.h>

/* A fill fetches many files at once, so it stores them only roughly in order. */
#define GAP_MAX (256 << 10)
/* A run counts once it has this many files, and they make up this much of the range it spans. */
#define RUN_FILES 4
#define RUN_PERCENT 75
#define AHEAD_SIZE (2 << 20)

static _Thread_local struct run {
	const struct cs_open_pack *pack; /* it is only compared, since it may have been closed */
	uint64_t start, end;
	uint64_t bytes;
	unsigned files;
} run;

static bool continues_run(struct pack_range file)
{
	return file.pack == run.pack && file.offset <= run.end + GAP_MAX &&
	       file.offset + GAP_MAX >= run.end;
}

bool sequential_note_cold_read(struct pack_range file, struct pack_range *ahead)
{
	if (!continues_run(file))
		run = (struct run){ .pack = file.pack, .start = file.offset };
	run.start = MIN(run.start, file.offset);
	run.end = MAX(run.end, file.offset + file.length);
	/* Of the files in one page, only the first is cold. */
	run.bytes += MAX(file.length, (size_t)getpagesize());
	run.files++;
	if (run.files < RUN_FILES || run.bytes * 100 < (run.end - run.start) * RUN_PERCENT)
		return false;
	*ahead = (struct pack_range){ .pack = file.pack, .offset = run.end, .length = AHEAD_SIZE };
	run.pack = NULL;
	return true;
}
