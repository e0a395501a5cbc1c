/*
 * Follows each thread's run of cold reads that lie close together. Once a run counts, warm reads
 * continue it too, up to the end of its pack. A signal handler may upset the record, which at worst
 * turns the readahead on or off for a while.
 */
#include "shim/dataset/sequential.h"

#include <sys/param.h>
#include <unistd.h>

/* A fill fetches many files at once, so it stores them only roughly in order. */
#define GAP_MAX (256 << 10)
/* A run that counts allows this much, so that one stray file does not stop the readahead. */
#define COUNTED_GAP_MAX (4 << 20)
/* A run counts once it has this many files, and they make up this much of the range it spans. */
#define RUN_FILES 4
#define RUN_PERCENT 75
/* The kernel reads up to twice the disk's readahead in advance, which is seldom more than this. */
#define REACH (16 << 20)

struct run {
	const struct cs_open_pack *pack; /* it is only compared, since it may have been closed */
	uint64_t start, end;
	uint64_t bytes;
	unsigned files;
	bool counts;
	uint64_t reach_end; /* how far sequential_advance() has reported the reach */
};

/* A fill writes small and page-aligned files to different packs, so each kind has a run. */
static struct run *run_for(struct pack_range file)
{
	static _Thread_local struct run small, aligned;

	return pack_io_is_page_aligned(file.pack) ? &aligned : &small;
}

static bool continues_run(const struct run *run, struct pack_range file)
{
	const uint64_t gap = run->counts ? COUNTED_GAP_MAX : GAP_MAX;

	/* The reach starts where a run does, so one that counts must not grow backwards. */
	if (file.pack != run->pack || (run->counts && file.offset < run->start))
		return false;
	return file.offset <= run->end + gap && file.offset + file.length + gap >= run->end;
}

void sequential_note_cold_read(struct pack_range file)
{
	struct run *run = run_for(file);

	if (!continues_run(run, file))
		*run = (struct run){ .pack = file.pack, .start = file.offset };
	if (run->counts)
		return;
	run->start = MIN(run->start, file.offset);
	run->end = MAX(run->end, file.offset + file.length);
	run->reach_end = run->start;
	/* Of the files in one page, only the first is cold. */
	run->bytes += MAX(file.length, (size_t)getpagesize());
	run->files++;
	if (run->files >= RUN_FILES)
		run->counts = run->bytes * 100 >= (run->end - run->start) * RUN_PERCENT;
}

bool sequential_advance(struct pack_range file, struct pack_range *reached)
{
	struct run *run = run_for(file);
	const uint64_t old_end = run->reach_end;

	if (!run->counts || !continues_run(run, file))
		return false;
	run->end = MAX(run->end, file.offset + file.length);
	run->reach_end = MAX(old_end, run->end + REACH);
	*reached = (struct pack_range){
		.pack = file.pack,
		.offset = old_end,
		.length = run->reach_end - old_end,
	};
	return true;
}
