# Installing and packaging. Included by the Makefile.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*define LARDER_VERSION "\(.*\)"/\1/p' tools/cli/version.h)
export OLDEST_GLIBC := 2.17

.PHONY: install uninstall deb dist tarball

# Through the environment, a path needs no quoting.
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export DESTDIR := $(DESTDIR)

install: all
	scripts/packaging/install put $(BUILD)

uninstall:
	scripts/packaging/install remove

deb: all
	scripts/packaging/deb $(BUILD) $(VERSION)

# Several test suites ask for it at once.
dist:
	@mkdir -p build
	flock build/dist.lock $(MAKE) GLIBC=$(OLDEST_GLIBC) BUILD=build/glibc-$(OLDEST_GLIBC) SANITIZE= tarball

ifdef GLIBC
include scripts/packaging/glibc.mk

tarball: all
	PYTHON=$(PYTHON) scripts/packaging/dist $(BUILD) $(SYSROOT) $(LIBRARIES) \
		build/larder-$(VERSION)-linux-x86_64.tar.gz
endif
