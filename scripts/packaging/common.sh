# shellcheck shell=bash
# What the packaging scripts share. Sourced at the top of the checkout.

fail() {
	echo "larder: $*" >&2
	exit 1
}

# need PROGRAM ADVICE
need() {
	command -v "$1" >/dev/null || fail "cannot find $1 ($2)"
}

# Sets `scratch` to a directory that goes when the script ends.
make_scratch() {
	scratch=$(mktemp --directory)
	trap 'rm -rf "$scratch"' EXIT
}

# Every date in a package is that of the last commit, so that two builds agree.
: "${SOURCE_DATE_EPOCH:=$(git log -1 --format=%ct 2>/dev/null || date +%s)}"
export SOURCE_DATE_EPOCH
