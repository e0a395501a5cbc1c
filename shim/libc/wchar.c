/*
 * Wraps the functions that read wide characters. They do not work on a cookie stream, so each first
 * turns one of ours into an ordinary stream.
 */
#include <wchar.h>

#include "shim/libc/libc.h"
#include "shim/libc/stdio.h"

SHIM_EXPORT int fwide(FILE *stream, int mode)
{
	/*
	 * A request for bytes needs no change, and a stream that has been read keeps its
	 * orientation.
	 */
	if (mode >= 0 && !stream->_IO_read_end)
		stdio_materialize(stream);
	return REAL(fwide)(stream, mode);
}

SHIM_EXPORT wint_t fgetwc(FILE *stream)
{
	return REAL(fgetwc)(stdio_materialize(stream));
}
SHIM_ALIAS(getwc, fgetwc);

SHIM_EXPORT wint_t fgetwc_unlocked(FILE *stream)
{
	return REAL(fgetwc_unlocked)(stdio_materialize(stream));
}
SHIM_ALIAS(getwc_unlocked, fgetwc_unlocked);

SHIM_EXPORT wint_t getwchar(void)
{
	return fgetwc(stdin);
}

SHIM_EXPORT wint_t getwchar_unlocked(void)
{
	return fgetwc_unlocked(stdin);
}

SHIM_EXPORT wint_t ungetwc(wint_t character, FILE *stream)
{
	return REAL(ungetwc)(character, stdio_materialize(stream));
}

SHIM_EXPORT wchar_t *fgetws(wchar_t *line, int size, FILE *stream)
{
	return REAL(fgetws)(line, size, stdio_materialize(stream));
}

SHIM_EXPORT wchar_t *fgetws_unlocked(wchar_t *line, int size, FILE *stream)
{
	return REAL(fgetws_unlocked)(line, size, stdio_materialize(stream));
}

SHIM_EXPORT wchar_t *__fgetws_chk(wchar_t *line, size_t available, int size, FILE *stream)
{
	return REAL(__fgetws_chk)(line, available, size, stdio_materialize(stream));
}

SHIM_EXPORT wchar_t *__fgetws_unlocked_chk(wchar_t *line, size_t available, int size, FILE *stream)
{
	return REAL(__fgetws_unlocked_chk)(line, available, size, stdio_materialize(stream));
}

typedef int scanner(FILE *stream, const wchar_t *format, va_list args);

/*
 * Defines the wrappers of fwscanf() and vfwscanf() for one dialect of C. glibc has a pair for each
 * dialect, and its header redirects the plain names to one of them. So the wrappers have other
 * names in C, and get their exported names from an assembler label.
 */
#define SCANNERS(variadic, listed)                                                                 \
	SHIM_EXPORT int scan_##listed(FILE *, const wchar_t *, va_list) __asm__(#listed);          \
	int scan_##listed(FILE *stream, const wchar_t *format, va_list args)                       \
	{                                                                                          \
		return ((scanner *)real_symbol(REAL_ID_##listed))(stdio_materialize(stream),       \
								  format, args);                   \
	}                                                                                          \
	SHIM_EXPORT int scan_##variadic(FILE *, const wchar_t *, ...) __asm__(#variadic);          \
	int scan_##variadic(FILE *stream, const wchar_t *format, ...)                              \
	{                                                                                          \
		va_list args;                                                                      \
		int count;                                                                         \
                                                                                                   \
		va_start(args, format);                                                            \
		count = scan_##listed(stream, format, args);                                       \
		va_end(args);                                                                      \
		return count;                                                                      \
	}

SCANNERS(fwscanf, vfwscanf)
SCANNERS(__isoc99_fwscanf, __isoc99_vfwscanf)
SCANNERS(__isoc23_fwscanf, __isoc23_vfwscanf)

/* The same for wscanf() and vwscanf(), since `stdin` may be one of our streams. */
#define STDIN_SCANNERS(variadic, listed, of_stream)                                                \
	SHIM_EXPORT int scan_##listed(const wchar_t *, va_list) __asm__(#listed);                  \
	int scan_##listed(const wchar_t *format, va_list args)                                     \
	{                                                                                          \
		return scan_##of_stream(stdin, format, args);                                      \
	}                                                                                          \
	SHIM_EXPORT int scan_##variadic(const wchar_t *, ...) __asm__(#variadic);                  \
	int scan_##variadic(const wchar_t *format, ...)                                            \
	{                                                                                          \
		va_list args;                                                                      \
		int count;                                                                         \
                                                                                                   \
		va_start(args, format);                                                            \
		count = scan_##listed(format, args);                                               \
		va_end(args);                                                                      \
		return count;                                                                      \
	}

STDIN_SCANNERS(wscanf, vwscanf, vfwscanf)
STDIN_SCANNERS(__isoc99_wscanf, __isoc99_vwscanf, __isoc99_vfwscanf)
STDIN_SCANNERS(__isoc23_wscanf, __isoc23_vwscanf, __isoc23_vfwscanf)
