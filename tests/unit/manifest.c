/* Tests the reading of manifests, in the forms that people and programs save them. */
#include "tools/manifest/manifest.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "tests/unit/support.h"
#include "tools/manifest/record.h"

#define BYTES(literal) literal, sizeof(literal) - 1

struct example {
	const char *text, *expected;
};

static void print_row(FILE *out, const struct manifest_row *row)
{
	fprintf(out, "[%s%s", row->path, row->is_dir ? "/" : "");
	if (row->has_size)
		fprintf(out, " %" PRIu64, row->size);
	if (row->has_mtime)
		fprintf(out, " @%ld+%ld", row->mtime.tv_sec, row->mtime.tv_nsec);
	fprintf(out, "%s%s]", *row->etag ? " #" : "", row->etag);
}

/* Each row is written as "[path size @mtime #etag]". Of an error, the start is enough. */
static void assert_reads(const void *data, size_t length, const char *expected)
{
	const int fd = memfd_create("manifest", 0);
	struct manifest *manifest;
	struct manifest_row row;
	char found[1024] = "";
	FILE *out = fmemopen(found, sizeof(found), "w");
	int rc;

	cr_assert_eq(pwrite(fd, data, length, 0), (ssize_t)length);
	cr_assert_eq(manifest_open(&manifest, fd, "http://host/base"), 0);
	while ((rc = manifest_next(manifest, &row)) > 0)
		print_row(out, &row);
	if (rc < 0)
		fputs(manifest_error(manifest), out);
	fclose(out);
	manifest_close(manifest);
	if (rc < 0 && strstr(expected, "line "))
		found[strlen(expected)] = '\0';
	cr_expect_str_eq(found, expected, "'%.200s' gave '%s'", (const char *)data, found);
}

static void assert_examples(const struct example *examples, size_t count)
{
	for (size_t i = 0; i < count; i++)
		assert_reads(examples[i].text, strlen(examples[i].text), examples[i].expected);
}

Test(manifest, a_list_reads_the_same_however_it_was_saved)
{
	static const char *const texts[] = {
		"a\nb/c d\n",	      "a\r\nb/c d",
		"a\rb/c d\r",	      "\n \na\n\t\nb/c d",
		"\ufeffa\nb/c d",     "\ufeffa\n\ufeff\"b/c d\"",
		"./a\nb//./c d",      " a \t\n\"b/c d\" \t\n",
		"Path\na\nb/c d",     ".\n./\na\nb/c d",
		"a\r\r\nb/c d\r\r\n", "a\nhttp://host/base/b/c%20d",
	};

	for (size_t i = 0; i < COUNT_OF(texts); i++)
		assert_reads(texts[i], strlen(texts[i]), "[a][b/c d]");
}

Test(manifest, a_table_reads_the_same_however_it_was_saved)
{
	static const char *const texts[] = {
		"path,size\na,1\nb c,100000\n",
		"path\tsize\r\na\t1\r\nb c\t100000",
		"\ufeffPATH;Size\na;1\n;\nb c;100000\n",
		"path|size\na|1\nb c|100000",
		"sep=;\n;;\npath;size;;\na;1;;\nb c;100000;;\n",
		" size , path \n 1 , a \n100000, \"b c\" \n",
		",path,label,size\n0,a,\"x,\ny\",1.0\n1,b c,,100000.0\n",
		"\"\",\"path\",\"size\"\n\"1\",\"a\",1\n\"2\",\"b c\",1e+05\n",
		"path,size\na,1.00,,\nb c,1.0000E+05\n",
		"path,size\na,1\n\"path\",\"size\"\nb c,100000\n",
		"\ufeffpath,size\na,1\n\ufeffpath,size\nb c,100000\n",
	};

	for (size_t i = 0; i < COUNT_OF(texts); i++)
		assert_reads(texts[i], strlen(texts[i]), "[a 1][b c 100000]");
}

Test(manifest, a_name_keeps_every_byte_that_is_its_own)
{
	static const struct example examples[] = {
		{ "a,b;c\n5\" disk\n#x\n\xff\\%20", "[a,b;c][5\" disk][#x][\xff\\%20]" },
		{ "\" a \"\n\"b\"\"c\"\n\"d\r\ne\"", "[ a ][b\"c][d\r\ne]" },
		{ "size\npath\ndir/", "[size][path][dir/]" },
		{ "path,label\npath,cat\npath,label\n\"a,b\",dog", "[path][a,b]" },
		{ "http://host/base/a+b%2520", "[a+b%20]" },
	};

	assert_examples(examples, COUNT_OF(examples));
}

Test(manifest, a_quote_in_an_ignored_column_loses_no_row)
{
	static const char *const texts[] = {
		/* With no quoting, as Common Voice and LJ Speech are. */
		"id\tpath\ttext\nu\ta\t\"It was late,\nu\tb\tPlain.\nu\tc\tso we left.\"\n",
		"path\ttext\r\na\t\"Stop,\" she said.\r\nb\t\"Go\r\n\r\nc\t\"Never closed",
		"path\ttext\tn\na\t\"\t1\nb\t\"Hi\" \"there\t2\nc\t5\" disk\t3\n\n",
		"text\tpath\tmore\n\"open\ta\tshut\"\n\"open\tb\tx\ny\t\"c\"\t\"\n",
		"path|text|plain\na|\"It was|\"It was\nb|late\"|late\"\nc|\"x\" y|\"\n",
		/* As pandas and Excel write them. */
		"path\ttext\na\t\"\"\"Stop,\"\" she said.\"\nb\t\"two\n\nlines\"\nc\t\"a\ttab\"\n",
		"text\tpath\n\"two\nlines\"\ta\nx\tb\n\"\"\"\"\tc\n",
		"path,text\na,\"two\r\nlines\"\nb,\"x, \"\"y\"\"\"\nc,\n",
		/* As typed. */
		"path,text\na,\"Stop,\" she said.\nb,5\" disk\nc,she said \"go\n",
	};
	static const struct example examples[] = {
		{ "path,text\n1.jpg,\"A dog\nrunning, fast.\"\n2.jpg,x", "[1.jpg][2.jpg]" },
		{ "text,path\nx,1.jpg\n\"A dog, wet,\nrunning\",2.jpg", "[1.jpg][2.jpg]" },
		{ "path,size,text\na,1,\"A dog\nwet, cold, fast\"\nb,2,", "[a 1][b 2]" },
	};

	for (size_t i = 0; i < COUNT_OF(texts); i++)
		assert_reads(texts[i], strlen(texts[i]), "[a][b][c]");
	assert_examples(examples, COUNT_OF(examples));
}

Test(manifest, a_quote_that_may_have_swallowed_a_row_is_refused)
{
	static const struct example examples[] = {
		{ "path,text\n1.mp3,x\n2.mp3,\"It was\n3.mp3,late\"\n",
		  "[1.mp3]line 3: its quote runs on into line 4, which looks like a row" },
		{ "path;text\na;\"It was\n\nb;late\"\n", "line 2: its quote runs on into line 4" },
		{ "path\ttext\na\t\"two\nlines\nb\tx\"\n",
		  "line 2: its quote runs on into line 4" },
		{ "path,text\na,\"never closed\n", "line 2: its quote is not closed" },
		{ "path\ttext\n\"a\tx\nb\ty\"\n", "line 2: its quote is not closed" },
		{ "path\ttext\n\"a\"b\tx\n", "line 2: it has text after a closing quote" },
	};

	assert_examples(examples, COUNT_OF(examples));
}

Test(manifest, times_and_etags_are_read_in_their_usual_forms)
{
	static const struct example examples[] = {
		{ "path,mtime\na,1709294400.25\nb,", "[a @1709294400+250000000][b]" },
		{ "path,mtime\na,2024-03-01T12:00:00Z", "[a @1709294400+0]" },
		{ "path,mtime\na,2024-03-01 13:30:00.5+01:30", "[a @1709294400+500000000]" },
		{ "path,mtime\na,2024-03-01 07:00 -0500", "[a @1709294400+0]" },
		{ "path,mtime\na,2024-02-29", "[a @1709164800+0]" },
		{ "path,etag\na,x-2\nb,\"\"\"y\"\"\"\nc,\"z\"", "[a #x-2][b #y][c #z]" },
	};

	assert_examples(examples, COUNT_OF(examples));
}

Test(manifest, a_bad_line_is_named_by_its_number)
{
	static const struct example examples[] = {
		{ "a\r\n\r\n../b", "[a]line 3: its path has a '.' or '..'" },
		{ "\"a\nb\"\n/etc/c", "[a\nb]line 3: the path is absolute" },
		{ "http://host/basement/a", "line 1: the path is absolute" },
		{ "http://host/base/%2e%2e/a", "line 1: its path has a '.' or '..'" },
		{ "http://host/base/a%00", "line 1: the URL has %00" },
		{ "a\n\"b\nc", "[a]line 2: its quote is not closed" },
		{ "\"a\"b", "line 1: it has text after a closing quote" },
		{ "key,size\na,1", "line 1: the header has no column called 'path'" },
		{ "path,size,Size", "line 1: the header has two columns called 'size'" },
		{ "Title\n\npath,size\na,1", "[Title]line 3: a header must come first" },
		{ "path,size\na", "line 2: it has 1 field, but the header has 2" },
		{ "path,size\na,b,1", "line 2: it has 3 fields, but the header has 2 (put quotes" },
		{ "path,size\na,1\ntotal,1\nTotal,2", "[a 1][total 1]line 4: it is the total" },
		{ "path,size\n,bytes", "line 2: the path is empty" },
		{ "path,etag\na,\"x\ny\"", "line 2: the etag has" },
	};

	assert_examples(examples, COUNT_OF(examples));
	assert_reads(BYTES("a\nb\0c"), "[a]line 2: it has a NUL byte");
}

Test(manifest, a_size_or_time_that_is_in_doubt_is_refused)
{
	static const char *const sizes[] = {
		"-1",  "1.5",  "48.213", "12.000", "48,213", "1K",	 "NaN",
		"inf", "0x1e", "1e",	 "1e99",   "1e-01",  "1.55e+01", "9223372036854775808"
	};
	static const char *const times[] = { "01/02/2024",    "2023-02-29",
					     "1709294400000", "2024-03-01T25:00",
					     "2024-00-01",    "2024-03-01 12:00 CET" };
	char text[64];

	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		assert_reads(text, sprintf(text, "path;size\na;%s", sizes[i]),
			     "line 2: the size '");
	for (size_t i = 0; i < COUNT_OF(times); i++)
		assert_reads(text, sprintf(text, "path;mtime\na;%s", times[i]),
			     "line 2: the mtime '");
}

Test(manifest, a_line_past_a_limit_is_refused)
{
	static char text[RECORD_MAX + 1];

	assert_reads(memset(text, 'x', RECORD_MAX), RECORD_MAX, "line 1: it has more than 64 KiB");
	assert_reads(text, 256, "line 1: a name in its path has more than 255 bytes");
	*text = '"';
	assert_reads(text, RECORD_MAX, "line 1: its quote is not closed within 64 KiB");
	memset(stpcpy(text, "path,size\n"), ',', 256);
	assert_reads(text, strlen("path,size\n") + 256, "line 2: it has more than 256 fields");
}

Test(manifest, utf16_becomes_utf8_unless_it_is_broken)
{
	const char *expected = "[\xc3\xa9][\xe2\x82\xac\xf0\x9f\x98\x80]";

	assert_reads(BYTES("\xff\xfe\xe9\0\r\0\n\0\xac\x20\x3d\xd8\0\xde"), expected);
	assert_reads(BYTES("\xfe\xff\0\xe9\0\n\x20\xac\xd8\x3d\xde\0"), expected);
	assert_reads(BYTES("\xff\xfex\0\n\0\xff\xfey\0"), "[x][y]");
	assert_reads(BYTES("\xff\xfex\0\n\0\0\xdey\0"), "[x]line 2: it is not valid UTF-16");
	assert_reads(BYTES("\xff\xfex\0\n\0y"), "[x]line 2: it ends in half a UTF-16");
	assert_reads(BYTES("\xff\xfe\x3d\xd8x\0"), "line 1: it is not valid UTF-16");
	assert_reads(BYTES("\xff\xfe\x3d\xd8"), "line 1: it is not valid UTF-16");
	assert_reads(BYTES("\xff\xfe\0\xde"), "line 1: it is not valid UTF-16");
}

Test(manifest, a_utf16_character_may_lie_across_two_blocks)
{
	static char text[2 * TEXT_FILE_BLOCK];
	char *end = stpcpy(text, "\xfe\xff");

	while (end < text + TEXT_FILE_BLOCK - 2)
		end = mempcpy(end, "\0\n", 2);
	end = mempcpy(end, "\xd8\x3d\xde\0", 4);
	assert_reads(text, end - text, "[\U0001f600]");
}

Test(manifest, gzip_is_read_across_streams_and_refused_if_it_is_cut)
{
	const int fd = memfd_create("gzip", 0);
	gzFile file = gzdopen(dup(fd), "w");
	char packed[256] = "";
	ssize_t length;

	gzputs(file, "\ufeffpath,size\r\na,");
	gzflush(file, Z_FINISH);
	gzputs(file, "12");
	gzclose(file);
	length = pread(fd, packed, sizeof(packed), 0);
	close(fd);
	assert_reads(packed, length, "[a 12]");
	assert_reads(packed, length - 9, "line 2: its compressed data is damaged or cut short");
	assert_reads(packed, 5, "line 1: its compressed data is damaged or cut short");
}
