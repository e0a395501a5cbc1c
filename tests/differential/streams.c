/* A step that opens a stdio stream, uses it for a while, and closes it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/differential/steps.h"

static char buffer[LENGTH_MAX];
static FILE *stream;

static void read_block(void)
{
	size_t size = PICK(1, 1, 3, 8), count = random_length() / size;

	SHOW(size);
	SHOW(count);
	count = ONE_OF(WAY(library(fread(buffer, size, count, stream))),
		       WAY(library(fread_unlocked(buffer, size, count, stream))));
	trace_bytes(buffer, size * count);
}

static void read_line(void)
{
	int size = 2 + random_below(500);

	SHOW(size);
	if (CALL(library(fgets(buffer, size, stream) != NULL)))
		trace_bytes(buffer, strlen(buffer));
}

static void read_whole_line(void)
{
	char *line = NULL;
	size_t size = 0;
	struct stat st;

	/* A write far beyond the end leaves a line of gigabytes. */
	if (fstat(fileno(stream), &st) != 0 || st.st_size > 8 << 20)
		return;

	long length = CALL(library(getline(&line, &size, stream) + 1)) - 1;

	trace_bytes(line, length);
	free(line);
}

static void peek(void)
{
	int byte = CALL(library(fgetc(stream) + 1)) - 1;

	if (byte != EOF)
		CALL(ungetc(byte, stream));
}

static void seek(void)
{
	int whence = PICK(SEEK_SET, SEEK_CUR, SEEK_END);
	long offset = random_offset() * (whence == SEEK_SET ? 1 : PICK(-1, 0, 1));

	SHOW(offset);
	SHOW(whence);
	/* A seek that fails may drop the buffer, whose size is left open. */
	CALL(library(fflush(stream)));
	ONE_OF(WAY(library(fseek(stream, offset, whence))),
	       WAY(library(fseeko64(stream, offset, whence))), WAY((rewind(stream), library(0))));
	ONE_OF(WAY(library(ftell(stream))), WAY(library(ftello64(stream))));
}

/* As C++ streams and numpy do. */
static void use_descriptor(void)
{
	int fd = CALL(fileno(stream));
	struct stat st;

	CALL(library(fflush(stream)));
	CALL(lseek(fd, 0, SEEK_CUR));
	CALL(fcntl(fd, F_GETFD));
	if (CALL(fstat(fd, &st)) == 0)
		describe_stat(&st);
}

static void write_block(void)
{
	size_t length = random_length();

	if (!setup.writes)
		return;
	SHOW(length);
	CALL(library(fseek(stream, 0, SEEK_CUR)));
	CALL(library(fwrite(step_payload(), 1, length, stream)));
	CALL(library(fflush(stream)));
}

static const struct step uses[] = {
	{ 6, read_block }, { 2, read_line },	  { 1, read_whole_line }, { 2, peek },
	{ 4, seek },	   { 2, use_descriptor }, { 2, write_block },	  { 0 },
};

static const char *choose_mode(void)
{
	const char *mode = setup.writes && one_in(6) ? PICK_TEXT("r+", "w", "w+", "a", "a+", "wx")
						     : PICK_TEXT("r", "rb", "re");

	trace("mode = %s", mode);
	return mode;
}

static void open_stream(void)
{
	const char *mode = choose_mode();
	char path[TEXT_MAX];

	if (one_in(3)) {
		int fd = choose_fd(WANT_FILE), copy = CALL(dup(fd));

		if (CALL(non_null(stream = fdopen(copy, mode))) != 0)
			CALL(close(copy));
		return;
	}
	choose_path(path, AT_FDCWD, *mode == 'r' || one_in(2) ? WANT_FILE : WANT_NEW_NAME);
	ONE_OF(WAY(non_null(stream = fopen(path, mode))),
	       WAY(non_null(stream = fopen64(path, mode))));
}

static void reopen_stream(void)
{
	char path[TEXT_MAX];
	FILE *old = stream;

	choose_path(path, AT_FDCWD, WANT_FILE);
	ONE_OF(WAY(non_null(stream = freopen(path, "r", old))),
	       WAY(non_null(stream = freopen64(path, "r", old))));
}

static void use_stream(void)
{
	if (step_is_directory(fileno(stream)))
		read_block();
	else
		for (int count = random_below(8); count > 0; count--)
			step_take(uses);
	trace("  end of file %d, error %d", !!feof(stream), !!ferror(stream));
	/* Gives back what was read ahead, for the sake of the descriptor's duplicates. */
	CALL(library(fflush(stream)));
}

static void live_and_close(void)
{
	for (open_stream(); stream; reopen_stream()) {
		use_stream();
		if (!one_in(10)) {
			CALL(library(fclose(stream)));
			return;
		}
	}
}

const struct step stream_steps[] = {
	{ 1, live_and_close },
	{ 0 },
};
