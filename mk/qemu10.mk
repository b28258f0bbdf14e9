# QEMU 10 from bookworm-backports, unpacked beside the system's. Its TCG has an x2APIC.

QEMU10 := $(BUILD)/qemu10/qemu-system-x86_64

.PHONY: qemu10 test-x2apic
qemu10: $(QEMU10)

$(QEMU10): scripts/unpack-qemu10
	$< $(@D)

test-x2apic: all $(BUILD)/probe.elf $(QEMU10)
	PMICHECK_QEMU=$(abspath $(QEMU10)) $(PYTEST) tests/system -k x2apic
