# The differential test's program, built twice: fortified code calls other entry points.

DIFFERENTIAL := $(BUILD)/programs/differential
PROGRAMS += $(DIFFERENTIAL) $(DIFFERENTIAL)-fortified

$(DIFFERENTIAL)-fortified: FORTIFY := -O2 -D_FORTIFY_SOURCE=2

$(DIFFERENTIAL) $(DIFFERENTIAL)-fortified: $(wildcard tests/differential/*.[ch])
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(CFLAGS) -U_FORTIFY_SOURCE $(FORTIFY) \
		$(filter tests/%.c,$^) $(PROGRAM_FLAGS) -o $@
