# QEMU 10 from bookworm-backports, unpacked beside the system's. Its TCG has an x2APIC.

QEMU10 := $(BUILD)/qemu10/qemu-system-x86_64

.PHONY: qemu10
qemu10: $(QEMU10)

$(QEMU10): scripts/unpack-qemu10
	$< $(@D)
