/* Formats and writes the shim's messages, without stdio's streams, which lock and allocate. */
#include "shim/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "cachestore/host/base/sys.h"
#include "shim/base/slab.h"

/* The file is opened for each line, so that the program finds no descriptor of ours. */
static void write_line(const char *line, size_t length)
{
	const int flags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY;
	int fd = *config.log_file ? sys_open(config.log_file, flags) : -1;

	SYS(write, fd >= 0 ? fd : STDERR_FILENO, line, length);
	if (fd >= 0)
		SYS(close, fd);
}

/* Appends as much of `message` as leaves room for a newline, and returns the line's new length. */
static size_t append_escaped(char *line, size_t length, const char *message)
{
	for (; *message && length + sizeof("\\xff") < SLAB_TEXT_SIZE; message++) {
		const unsigned char byte = *message;

		if (byte < ' ' || byte > '~' || byte == '\\')
			length += sprintf(line + length, "\\x%02x", byte);
		else
			line[length++] = *message;
	}
	return length;
}

/* If there is no memory for the buffers, the message is dropped. */
static void log_line(bool with_pid, const char *format, va_list args)
{
	char *message = slab_get_text();
	char *line = slab_get_text();
	size_t length;

	if (!message || !line)
		goto out;
	vsnprintf(message, SLAB_TEXT_SIZE, format, args);
	if (with_pid)
		length = sprintf(line, "larder: [%ld] ", SYS(getpid));
	else
		length = sprintf(line, "larder: ");
	length = append_escaped(line, length, message);
	line[length++] = '\n';
	write_line(line, length);
out:
	slab_put_text(line);
	slab_put_text(message);
}

void log_warn(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (config.log != CONFIG_LOG_OFF)
		log_line(false, format, args);
	va_end(args);
}

void log_debug_line(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_line(true, format, args);
	va_end(args);
}
