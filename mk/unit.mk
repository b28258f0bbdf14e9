# Host tests: the kernel's own sources, with tests/unit/host first on the include path.
#
# Each tests/unit/test_*.c is one cmocka program. It links against an archive of UNIT_SOURCES, to
# which other parts may add, so it may define any hook itself. UNIT_CFLAGS adds compiler flags.

TEST_PACKAGES += libcmocka-dev libstb-dev
TESTS += test-unit
LINTERS += lint-unit

UNIT := $(BUILD)/unit
UNIT_SOURCES += $(addprefix kernel/,claim.c clock.c dispatch.c event_log.c events.c id_allocator.c \
	log.c options.c pacing.c samples.c source.c stats.c text.c throttle.c) \
	$(wildcard drivers/pmu/*.c tests/unit/host/*.c) drivers/platform/timer_source.c
UNIT_TESTS := $(patsubst tests/unit/%.c,$(UNIT)/%,$(wildcard tests/unit/test_*.c))

HOST_FLAGS := -std=gnu11 $(WARNINGS) -Itests/unit/host -I. -DPMICHECK_VERSION='"$(VERSION)"'
UNIT_FLAGS := -Og -g -fsanitize=address,undefined -fno-sanitize-recover=all $(UNIT_CFLAGS)

$(UNIT)/%.o: %.c mk/unit.mk
	@mkdir -p $(@D)
	@$(CC) $(HOST_FLAGS) $(UNIT_FLAGS) -MMD -MP -c $< -o $@

.SECONDEXPANSION:
$(UNIT)/kernel.a: $$(patsubst %.c,$(UNIT)/%.o,$$(UNIT_SOURCES))
	@rm -f $@
	@ar qcs $@ $^

$(UNIT_TESTS): $(UNIT)/%: $(UNIT)/tests/unit/%.o $(UNIT)/kernel.a
	@$(CC) $(UNIT_FLAGS) $^ -lcmocka -o $@

# Prints a program's output only if it fails.
UNIT_RUNS := $(UNIT_TESTS:$(UNIT)/%=run-%)
.PHONY: test-unit lint-unit $(UNIT_RUNS)
test-unit: $(UNIT_RUNS)
$(UNIT_RUNS): run-%: $(UNIT)/%
	@$< >$<.log 2>&1 || { cat $<.log; false; }
	@echo "$*: $$(tail -n 1 $<.log)"

lint-unit:
	@$(call tidy,$(call tracked,'tests/unit/*.c'),$(HOST_FLAGS))

-include $(shell find $(UNIT) -name '*.d' 2>/dev/null)
