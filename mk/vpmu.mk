# The emulated PMU: a QEMU plugin, and the program that lists its profiles and faults.

PRODUCTS += $(BUILD)/vpmu.so $(BUILD)/vpmu-list
TESTS += test-vpmu
LINTERS += lint-vpmu

VPMU_MODEL := $(wildcard tools/vpmu/model/*.c)
VPMU_PLUGIN := $(wildcard tools/vpmu/plugin/*.c)
VPMU_FLAGS := -std=gnu11 -D_GNU_SOURCE -O2 -g -fPIC -fvisibility=hidden $(WARNINGS)
VPMU_CC = $(CC) $(VPMU_FLAGS) -flto -flto-partition=one
vpmu_objects = $(patsubst tools/vpmu/%.c,$(BUILD)/vpmu/%.o,$(1))

$(BUILD)/vpmu/%.o: tools/vpmu/%.c mk/vpmu.mk
	@mkdir -p $(@D)
	@$(VPMU_CC) -MMD -MP -c -o $@ $<

$(BUILD)/vpmu.so: $(call vpmu_objects,$(VPMU_MODEL) $(VPMU_PLUGIN))
	@$(VPMU_CC) -shared -o $@ $^

$(BUILD)/vpmu-list: $(call vpmu_objects,$(VPMU_MODEL) tools/vpmu/list.c)
	@$(VPMU_CC) -o $@ $^

-include $(wildcard $(BUILD)/vpmu/*.d $(BUILD)/vpmu/*/*.d)

$(BUILD)/vpmu/%.elf: tests/vpmu/%.S $(wildcard tests/vpmu/*.inc)
	@mkdir -p $(@D)
	@$(CC) -m32 -nostdlib -static -no-pie -Wl,-Ttext=0x100000,-n,--build-id=none,-z,noexecstack \
		-Wl,--no-warn-rwx-segments -o $@ $<

$(BUILD)/vpmu/other-qemu: tests/vpmu/other_qemu.c
	@mkdir -p $(@D)
	@$(CC) -std=gnu11 $(WARNINGS) -rdynamic -o $@ $<

test-system test-vpmu: $(BUILD)/vpmu/other-qemu

.PHONY: test-vpmu lint-vpmu
test-vpmu: $(BUILD)/vpmu.so $(BUILD)/vpmu-list \
	$(patsubst tests/%.S,$(BUILD)/%.elf,$(wildcard tests/vpmu/*.S))
	$(PYTEST) tests/vpmu

lint-vpmu:
	@$(call tidy,$(VPMU_MODEL) $(VPMU_PLUGIN) tools/vpmu/list.c tests/vpmu/other_qemu.c,$(VPMU_FLAGS))
