/* The version of this release. It is defined only here, and the Makefile reads it from here. */
#ifndef TOOLS_CLI_VERSION_H
#define TOOLS_CLI_VERSION_H

#define LARDER_VERSION "0.2.0"

#endif
