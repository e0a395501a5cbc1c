# The named cases, as one program, and again as the host of each sanitizer. Without fortification,
# so that each call is to the symbol that the case names.
CASE_SOURCES := $(filter-out tests/cases/lib%,$(wildcard tests/cases/*.c))
COMPILE_CASES = $(CC) $(LANGUAGE) $(WARNINGS) -U_FORTIFY_SOURCE -O0 -g -pthread

$(BUILD)/programs/cases: $(CASE_SOURCES) tests/cases/cases.h
	@mkdir -p $(@D)
	$(COMPILE_CASES) $(CASE_SOURCES) $(PROGRAM_FLAGS) -lrt -o $@

# The linker makes a broken program of old symbol versions that a sanitizer also defines.
$(BUILD)/programs/cases-address $(BUILD)/programs/cases-thread: $(BUILD)/programs/cases-%: \
		$(filter-out %/x86_64.c,$(CASE_SOURCES)) tests/cases/cases.h
	@mkdir -p $(@D)
	$(COMPILE_CASES) -fsanitize=$* $(filter %.c,$^) -lrt -o $@

$(BUILD)/programs/libearly.so: tests/cases/libearly.c
	@mkdir -p $(@D)
	$(COMPILE_CASES) -fPIC -shared $< -o $@

PROGRAMS += $(addprefix $(BUILD)/programs/,cases cases-address libearly.so)
