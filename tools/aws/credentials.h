/* Finds the user's AWS keys where AWS's own tools do. No message has any part of one. */
#ifndef TOOLS_AWS_CREDENTIALS_H
#define TOOLS_AWS_CREDENTIALS_H

#include <time.h>

#include "tools/aws/profile.h"

struct credentials {
	char id[256], secret[256];
	char token[16384];  /* empty if there is none */
	time_t expires;	    /* 0 if they do not */
	const char *origin; /* where they were found, for messages */
};

/* Looks afresh. Returns 1 if there are keys, and 0 if no place is set up to have any. */
int credentials_find(struct credentials *out, char why[AWS_WHY_MAX]);

/* The rest is for the parts of this module. Each returns 1 or an error, as above. */

int credentials_set(struct credentials *out, const char *id, const char *secret, const char *token,
		    const char *expiry, char why[AWS_WHY_MAX]);
/* As a credential_process, a container's agent and an instance's metadata all give them. */
int credentials_from_json(struct credentials *out, const char *json, char why[AWS_WHY_MAX]);

/* In credentials_remote.c. These may also return 0. */
int credentials_from_web_identity(struct credentials *out, const struct profile *profile,
				  const char *token_file, const char *role, char why[AWS_WHY_MAX]);
int credentials_from_container(struct credentials *out, char why[AWS_WHY_MAX]);
int credentials_from_instance(struct credentials *out, char why[AWS_WHY_MAX]);

#endif
