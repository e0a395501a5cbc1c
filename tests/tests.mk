# The tests, benchmarks and linters. Included by the Makefile.

UNIT_OBJECTS := $(call objects,tests/unit)

$(BUILD)/unit-tests: $(UNIT_OBJECTS) $(filter-out %/main.o,$(TOOL_OBJECTS)) $(BUILD)/libcachestore.a
	$(LINK) -fno-lto $^ $(TOOL_LIBS) -lcriterion -o $@

# Each tests/programs/NAME.c or NAME.cpp is a program that tests run, and each libNAME.c a library.
# They stand for a user's programs, so they are never built with the sanitizers.
PROGRAM_SOURCES := $(filter-out tests/programs/lib%,$(wildcard tests/programs/*.c tests/programs/*.cpp))
PROGRAMS := $(patsubst tests/%,$(BUILD)/%,$(basename $(PROGRAM_SOURCES))) \
	$(patsubst tests/%.c,$(BUILD)/%.so,$(wildcard tests/programs/lib*.c))
COMPILE_PROGRAM = $(CC) $(LANGUAGE) $(WARNINGS) $(CFLAGS) -pthread -MMD -MP

$(BUILD)/programs/%: tests/programs/%.c
	@mkdir -p $(@D)
	$(COMPILE_PROGRAM) $< $(PROGRAM_FLAGS) -o $@

$(BUILD)/programs/%: tests/programs/%.cpp
	@mkdir -p $(@D)
	$(CXX) -std=c++17 $(WARNINGS) $(CFLAGS) $< -o $@

$(BUILD)/programs/%.so: tests/programs/%.c
	@mkdir -p $(@D)
	$(COMPILE_PROGRAM) -fPIC -shared $< -ldl -o $@

$(BUILD)/programs/lmdb_user: PROGRAM_FLAGS += -llmdb

# A suite with rules of its own adds to PROGRAMS.
include $(wildcard tests/*/rules.mk)

# A program that is built against an old glibc also runs on it, by naming its loader.
ifdef GLIBC
$(PROGRAMS): $(TOOLCHAIN) scripts/packaging/compat/glibc.c
$(PROGRAMS): PROGRAM_FLAGS += scripts/packaging/compat/glibc.c -pthread -ldl -Xlinker \
	'--dynamic-linker=$(CURDIR)/$(SYSROOT)/lib64/ld-linux-x86-64.so.2' \
	-Wl,--disable-new-dtags -Xlinker '-rpath=$(CURDIR)/$(SYSROOT)/lib64'
endif

.PHONY: programs test check unit-test system-test sanitizer-test sanitizer-check lint format
programs: $(PROGRAMS)

test: unit-test system-test

# The quick part of those, for every change.
QUICK := PYTEST_FLAGS="-m 'not slow' $(PYTEST_FLAGS)"

check:
	$(MAKE) $(QUICK) test

unit-test: $(BUILD)/unit-tests
	$<

# The tests often wait, so three keep two processors busy.
TEST_WORKERS ?= 3

system-test: all programs
	LARDER_TEST_BUILD=$(BUILD) $(PYTHON) -m pytest --numprocesses=$(TEST_WORKERS) --dist=loadfile \
		$(PYTEST_FLAGS)

# The same tests, on a product that is built with AddressSanitizer and UndefinedBehaviorSanitizer.
sanitizer-test:
	$(MAKE) SANITIZE=address,undefined all programs unit-test
	LARDER_TEST_RUNTIME=$(shell $(CC) -print-file-name=libasan.so) \
		$(MAKE) SANITIZE=address,undefined system-test

sanitizer-check:
	$(MAKE) $(QUICK) sanitizer-test

sources = $(shell find cachestore scripts shim tools tests -name '$(1)' | sort)
SHELL_SCRIPTS = .ci/run $(wildcard tests/harness/guest/*.sh) \
	$(shell find scripts -type f \( ! -name '*.*' -o -name '*sh' -o -name '*.sbatch' \))
TIDY_TARGETS = $(addprefix tidy/,$(call sources,*.c) $(call sources,*.cpp))

lint: $(TIDY_TARGETS)
	clang-format --dry-run --Werror $(call sources,*.[ch]) $(call sources,*.cpp)
	shellcheck --external-sources $(SHELL_SCRIPTS)
	$(PYTHON) -m flake8 scripts tests
	$(PYTHON) -m mypy

tidy/%.c:
	@clang-tidy --quiet $*.c -- $(LANGUAGE) -fno-caret-diagnostics

tidy/%.cpp:
	@clang-tidy --quiet $*.cpp -- -std=c++17 -fno-caret-diagnostics

format:
	clang-format -i $(call sources,*.[ch]) $(call sources,*.cpp)
