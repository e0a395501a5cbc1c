/* What `larder run --pin` does before it becomes the job. */
#ifndef TOOLS_JOB_PIN_H
#define TOOLS_JOB_PIN_H

#include "tools/options/options.h"

/*
 * Pins each dataset, by descriptors and a variable that the job inherits. Reports its own
 * errors.
 */
bool pin_datasets(const struct options *options);

#endif
