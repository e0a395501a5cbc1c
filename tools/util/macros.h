/* Two macros that C lacks. */
#ifndef TOOLS_UTIL_MACROS_H
#define TOOLS_UTIL_MACROS_H

#include <stddef.h>

/* The number of items in an array. It must not be given a pointer. */
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Given a pointer to the `field` of a structure of that `type`, gives the structure. */
#define CONTAINER_OF(pointer, type, field) ((type *)((char *)(pointer)-offsetof(type, field)))

#endif
