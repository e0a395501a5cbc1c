/* Arguments that suit the tree and the descriptors as they are now. Each is traced. */
#ifndef DIFFERENTIAL_CHOOSE_H
#define DIFFERENTIAL_CHOOSE_H

#include "tests/differential/trace.h"

/* Calls use descriptor 0 and those from 3 to below this, far from the shim's own. */
#define FD_LIMIT 24

/* What an argument should be. Most choices are that; the rest are whatever came up. */
enum want {
	WANT_ANY,
	WANT_FILE,
	WANT_WRITABLE, /* a descriptor open for writing */
	WANT_DIRECTORY,
	WANT_LINK,
	WANT_OLD_NAME, /* to remove or rename: never that of the dataset or a neighbour */
	WANT_NEW_NAME, /* to create: likewise */
};

/* A path from the directory `at`, that fails or else ends below the world. */
void choose_path(char path[TEXT_MAX], int at, enum want want);
/* Mostly an open descriptor. */
int choose_fd(enum want want);
/* AT_FDCWD, or a descriptor for an *at call. */
int choose_at(void);
/* Any number that calls may use, open or not. */
int choose_number(void);

#endif
