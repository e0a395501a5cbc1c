#include "shim/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "cachestore/host/base/sys.h"
#include "shim/base/slab.h"

/* The file is opened for each line, so that the program finds no descriptor of ours. */
static void emit(const char *line, size_t length)
{
	const int flags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY;
	int fd = *config.log_file ? sys_open(config.log_file, flags) : -1;

	SYS(write, fd >= 0 ? fd : STDERR_FILENO, line, length);
	if (fd >= 0)
		SYS(close, fd);
}

static void log_line(bool with_pid, const char *format, va_list args)
{
	char *message = slab_get_text(), *line = slab_get_text();
	size_t length;

	if (message && line) {
		vsnprintf(message, SLAB_TEXT_SIZE, format, args);
		length = with_pid ? sprintf(line, "larder: [%ld] ", SYS(getpid))
				  : sprintf(line, "larder: ");
		for (const char *p = message; *p && length + sizeof("\\xff") < SLAB_TEXT_SIZE;
		     p++) {
			unsigned char byte = *p;

			if (byte < ' ' || byte >= 0x7f || byte == '\\')
				length += sprintf(line + length, "\\x%02x", byte);
			else
				line[length++] = *p;
		}
		line[length++] = '\n';
		emit(line, length);
	}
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
