/* stdio, which opens and reads from inside glibc, where no wrapper is called. */
#include <locale.h>
#include <wchar.h>

#include "tests/cases/cases.h"

static bool streams(FILE *stream, long size, long offset, long length)
{
	for (long i = offset; i < offset + length; i++)
		if (getc(stream) != byte_of(size, i))
			return false;
	return true;
}

SIZED_CASE(a_stream_reads_seeks_and_ends)
{
	FILE *stream = MUST(fopen64(sample(size), "rb"));
	char got[100];

	CHECK(streams(stream, size, 0, 10));
	CHECK_EQ(ftell(stream), 10);
	MUST(fseeko(stream, -50, SEEK_END));
	CHECK_EQ(fread(got, 1, sizeof(got), stream), 50);
	CHECK(holds(got, size, size - 50, 50) && feof(stream) && !ferror(stream));
	MUST(fseeko(stream, 5L << 30, SEEK_SET));
	CHECK_EQ(ftello(stream), 5L << 30);
	rewind(stream);
	CHECK(streams(stream, size, 0, size) && getc(stream) == EOF);
	MUST(fclose(stream));
}

SIZED_CASE(long_and_short_reads_of_a_stream_mix_with_seeks)
{
	static char got[LARGE + 2000];
	FILE *stream = MUST(fopen(sample(size), "rb"));
	unsigned seed = 1;

	for (long place = 0, step = 0; step < 2000; step++) {
		const long wanted = rand_r(&seed) % (rand_r(&seed) % 2 ? 100 : 2 * BUFSIZ + 100);
		const long left = size - place, length = wanted < left ? wanted : left;

		CHECK_EQ((step % 2 ? fread : fread_unlocked)(got, 1, wanted, stream), length);
		CHECK(holds(got, size, place, length) && !feof(stream) == (wanted <= left));
		place += length;
		if (length > 0 && rand_r(&seed) % 4 == 0)
			CHECK(ungetc(byte_of(size, --place), stream) != EOF);
		CHECK_EQ(ftell(stream), place);
		if (feof(stream) || rand_r(&seed) % 4 == 0) {
			const long back = rand_r(&seed) % (place + 1);

			MUST(step % 3 ? fseek(stream, -back, SEEK_CUR)
				      : fseek(stream, place - back, SEEK_SET));
			place -= back;
		}
	}
	rewind(stream);
	CHECK_EQ(ungetc('!', stream), '!');
	CHECK_EQ(fread(got, 1000, sizeof(got) / 1000, stream), (size + 1) / 1000);
	CHECK(got[0] == '!' && holds(got + 1, size, 0, size / 1000 * 1000 - 1) && feof(stream));
}

CASE(a_long_read_of_a_directory_fails_the_stream)
{
	FILE *stream = MUST(fopen(at("dir"), "r"));
	char got[2 * BUFSIZ];

	CHECK(fread(got, 1, sizeof(got), stream) == 0 && errno == EISDIR);
	CHECK(ferror(stream) && !feof(stream));
}

CASE(a_stream_gives_lines_and_fields)
{
	FILE *stream = MUST(fopen(at("lines"), "r"));
	char word[16], *line = NULL;
	size_t room = 0;

	CHECK_TEXT(fgets(word, sizeof(word), stream), "first line\n");
	CHECK_EQ(ungetc('1', stream), '1');
	CHECK_EQ(fscanf(stream, "%15s", word), 1);
	CHECK_TEXT(word, "142");
	MUST(getline(&line, &room, stream));
	CHECK_TEXT(line, " caf\xc3\xa9\n");
	CHECK_EQ(fputc('x', stream), EOF);
	free(line);
}

SIZED_CASE(a_stream_has_a_descriptor_that_closes_with_it)
{
	FILE *stream = MUST(fopen(sample(size), "re"));
	int fd = MUST(fileno(stream));

	CHECK_EQ(fileno_unlocked(stream), fd);
	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	CHECK(same_file(fstat_of(fd), stat_of(sample(size))));
	CHECK(reads(fd, size, 0, 100));
	CHECK(streams(stream, size, 100, 100));
	MUST(fclose(stream));
	CHECK_FAILS(fcntl(fd, F_GETFD), EBADF);
}

SIZED_CASE(fdopen_shares_the_offset_of_its_descriptor)
{
	int fd = open_sample(size);
	FILE *stream;

	CHECK(reads(fd, size, 0, 128));
	CHECK_NULL(fdopen(fd, "w"), EINVAL);
	stream = MUST(fdopen(dup(fd), "rb"));
	CHECK_EQ(ftell(stream), 128);
	CHECK(streams(stream, size, 128, 100));
	MUST(fflush(stream));
	MUST(fclose(stream));
	CHECK(reads(fd, size, 228, 100));
}

CASE(fopen_fails_as_open_does)
{
	FILE *directory = MUST(fopen(at("dir"), "r"));

	CHECK_FAILS(getc(directory), EISDIR);
	CHECK_NULL(fopen(at("missing"), "r"), ENOENT);
	CHECK_NULL(fopen(at("dir/file/below"), "r"), ENOTDIR);
	CHECK_NULL(fopen(at("dir/file"), "?"), EINVAL);
}

SIZED_CASE(freopen_moves_a_stream_into_the_tree_within_it_and_out)
{
	FILE *stream = MUST(fopen("/dev/null", "r"));
	int fd = fileno(stream);

	CHECK(freopen(sample(size), "r", stream) == stream && streams(stream, size, 0, 100));
	CHECK(freopen64(sample(4097), "r", stream) == stream && streams(stream, 4097, 0, 100));
	CHECK(freopen(text("%s2/note", root), "r", stream) == stream && streams(stream, 7, 0, 7));
	CHECK_EQ(fileno(stream), fd);
	MUST(fclose(stream));
}

SIZED_CASE(freopen_accepts_a_stream_that_was_opened_in_the_tree)
{
	FILE *stream = MUST(fopen(sample(size), "r"));

	CHECK(streams(stream, size, 0, 10));
	CHECK(freopen(NULL, "rb", stream) == stream && streams(stream, size, 0, 100));
	MUST(fclose(stream));

	stream = MUST(fopen(sample(size), "r"));
	CHECK(freopen("outside", "w", stream) == stream && fputs("written", stream) >= 0);
	MUST(fclose(stream));
	CHECK_EQ(stat_of("outside").st_size, strlen("written"));

	CHECK_NULL(freopen(at("missing"), "r", MUST(fopen(sample(size), "r"))), ENOENT);
}

SIZED_CASE(standard_input_can_be_reopened_on_a_file)
{
	MUST(freopen(sample(size), "r", stdin));
	CHECK_EQ(fileno(stdin), STDIN_FILENO);
	CHECK(streams(stdin, size, 0, SMALL));
}

SIZED_CASE(standard_input_can_be_replaced_by_dup2)
{
	int fd = open_sample(size);

	CHECK(reads(fd, size, 0, 10));
	MUST(dup2(fd, STDIN_FILENO));
	CHECK(streams(stdin, size, 10, 100));
}

SIZED_CASE(standard_input_can_be_replaced_by_close_and_open)
{
	MUST(close(STDIN_FILENO));
	CHECK_EQ(open_sample(size), STDIN_FILENO);
	CHECK(streams(stdin, size, 0, 100));
}

CASE(a_stream_gives_wide_characters)
{
	FILE *stream;
	wchar_t line[16];
	int number;

	MUST(setlocale(LC_ALL, "C.UTF-8"));
	stream = MUST(fopen(at("lines"), "r"));
	CHECK_EQ(fwide(stream, 0), 0);
	CHECK_EQ(ungetwc(fgetwc(stream), stream), L'f');
	CHECK(fgetws(line, COUNT(line), stream) && wcscmp(line, L"first line\n") == 0);
	CHECK_EQ(fwscanf(stream, L"%d %15ls", &number, line), 2);
	CHECK(number == 42 && wcscmp(line, L"caf\u00e9") == 0);
	MUST(fclose(stream));
}

CASE(any_wide_call_may_be_the_first_on_a_stream)
{
	wchar_t line[16];

	CHECK(fwide(MUST(fopen(at("lines"), "r")), 1) > 0);
	CHECK_EQ(getwc(MUST(fopen(at("lines"), "r"))), L'f');
	CHECK_EQ(fgetwc_unlocked(MUST(fopen(at("lines"), "r"))), L'f');
	CHECK_EQ(ungetwc(L'x', MUST(fopen(at("lines"), "r"))), L'x');
	CHECK(fgetws(line, COUNT(line), MUST(fopen(at("lines"), "r"))));
	CHECK_EQ(fwscanf(MUST(fopen(at("lines"), "r")), L"%15ls", line), 1);
}

CASE(a_stream_can_name_its_character_set)
{
	FILE *stream = MUST(fopen(at("lines"), "r,ccs=UTF-8"));
	wchar_t line[16];

	CHECK(fgetws(line, COUNT(line), stream) && fgetws(line, COUNT(line), stream));
	CHECK(wcscmp(line, L"42 caf\u00e9\n") == 0);
}
