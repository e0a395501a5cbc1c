# With GLIBC=VERSION, the build takes that glibc and its libraries from conda-forge, and nothing but
# the compiler from this machine.

CONDA := build/conda
SYSROOT := $(CONDA)/glibc-$(GLIBC)/x86_64-conda-linux-gnu/sysroot
KERNEL := $(CONDA)/kernel/x86_64-conda-linux-gnu/sysroot
LIBRARIES := $(CONDA)/libraries
TOOLCHAIN := $(CONDA)/glibc-$(GLIBC)/.complete $(CONDA)/kernel/.complete scripts/packaging/compat/glibc.h \
	scripts/packaging/glibc.mk

$(CONDA)/%/.complete: scripts/packaging/conda/%.txt
	scripts/packaging/environment $< $(@D)
	@touch $@

# Given --sysroot alone, Debian's gcc would still link this machine's start files and libc.
override CC += --sysroot=$(SYSROOT) $(foreach dir,lib64 usr/lib64,-B$(SYSROOT)/$(dir) -L$(SYSROOT)/$(dir)) \
	-isystem $(KERNEL)/usr/include -include scripts/packaging/compat/glibc.h
override CPPFLAGS += -isystem $(LIBRARIES)/include

COMPAT_OBJECTS := $(call objects,scripts/packaging/compat)
$(STORE_OBJECTS) $(SHIM_OBJECTS) $(TOOL_OBJECTS) $(COMPAT_OBJECTS): $(TOOLCHAIN) $(LIBRARIES)/.complete

# An RPATH, unlike a RUNPATH, comes before the LD_LIBRARY_PATH of the job that starts the agent.
$(BUILD)/larder: $(COMPAT_OBJECTS)
# The iconv.h among these libraries is GNU libiconv's, which needs no gconv modules on the host.
TOOL_LIBS += -L$(LIBRARIES)/lib -liconv -Wl,-rpath-link,$(SYSROOT)/lib64:$(LIBRARIES)/lib \
	-Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib'

# Before glibc 2.34 aio_read() is in librt, where the shim would not find it after a local dlopen().
SHIM_LIBS += -Wl,--push-state,--no-as-needed -lrt -Wl,--pop-state
