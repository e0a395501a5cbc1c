# make fuzz                            runs each libFuzzer target for a minute
# make fuzz/manifest FUZZ_FLAGS=...    one of them, with other flags for libFuzzer
#
# The corpus that a target grows, and any input that fails it, are kept in build/fuzz.

FUZZ_FLAGS ?= -max_total_time=60
FUZZ_BUILD := build/fuzz
FUZZ_NAMES := $(notdir $(wildcard tests/fuzz/seeds/*))

$(FUZZ_NAMES:%=$(BUILD)/fuzz-%): $(BUILD)/fuzz-%: $(BUILD)/obj/tests/fuzz/%.o \
		$(filter-out %/main.o,$(TOOL_OBJECTS)) $(BUILD)/libcachestore.a
	$(LINK) -fsanitize=fuzzer $^ $(TOOL_LIBS) -o $@

.PHONY: fuzz fuzzers $(FUZZ_NAMES:%=fuzz/%)
fuzz: $(FUZZ_NAMES:%=fuzz/%)

fuzzers:
	$(MAKE) CC=clang BUILD=$(FUZZ_BUILD) SANITIZE=fuzzer-no-link,address,undefined \
		CFLAGS='-O1 -g' $(FUZZ_NAMES:%=$(FUZZ_BUILD)/fuzz-%)

$(FUZZ_NAMES:%=fuzz/%): fuzz/%: fuzzers
	@mkdir -p $(FUZZ_BUILD)/corpus/$*
	$(FUZZ_BUILD)/fuzz-$* -artifact_prefix=$(FUZZ_BUILD)/$*- -timeout=60 $(FUZZ_FLAGS) \
		$(FUZZ_BUILD)/corpus/$* tests/fuzz/seeds/$*
