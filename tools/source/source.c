#include "tools/source/source.h"

#include "tools/source/directory.h"

int source_open(struct source **out, const struct cs_definition *definition,
		const struct source_tuning *tuning)
{
	return directory_open(out, definition, tuning);
}

void source_close(struct source *source)
{
	if (source)
		source->close(source);
}

bool source_error_is_passing(int rc)
{
	switch (-rc) {
	case EAGAIN:
	case EBUSY:
	case ECONNABORTED:
	case ECONNREFUSED:
	case ECONNRESET:
	case EHOSTDOWN:
	case EHOSTUNREACH:
	case EINTR:
	case EIO:
	case EMFILE:
	case ENETDOWN:
	case ENETRESET:
	case ENETUNREACH:
	case ENFILE:
	case ENOBUFS:
	case ENOMEM:
	case ENOTCONN:
	case EREMOTEIO:
	case ESHUTDOWN:
	case ESTALE:
	case ETIMEDOUT:
		return true;
	default:
		return false;
	}
}
