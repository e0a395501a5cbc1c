/* Splits a list at its separators. */
#include "tools/util/split.h"

#include <string.h>

bool split_next(struct split *split)
{
	split->item = split->rest + strspn(split->rest, split->separators);
	split->length = strcspn(split->item, split->separators);
	split->rest = split->item + split->length;
	return split->length > 0;
}
