# The hybrid ISO (BIOS and UEFI, CD and USB disk), and the same as a tree for PXE.

PRODUCTS += $(BUILD)/pmicheck.iso
PACKAGES += grub-common grub-pc-bin grub-efi-amd64-bin xorriso mtools

GRUB_MODULES := normal multiboot2 smbios regexp test serial terminal all_video echo
GRUB_FLAGS := --install-modules='$(GRUB_MODULES)' --fonts= --locales= --themes=

$(BUILD)/pmicheck.iso: $(BUILD)/pmicheck.elf boot/grub.cfg mk/image.mk
	@echo ISO $@
	@rm -rf $(BUILD)/iso
	@$(call boot_tree,$(BUILD)/iso)
	@grub-mkrescue $(GRUB_FLAGS) -o $@ $(BUILD)/iso -quiet -volid PMICHECK

boot_tree = mkdir -p $(1)/boot/grub && cp boot/grub.cfg $(1)/boot/grub && \
	strip -g $(BUILD)/pmicheck.elf -o $(1)/boot/pmicheck.elf

.PHONY: netboot
netboot: $(BUILD)/netboot/boot/pmicheck.elf

$(BUILD)/netboot/boot/pmicheck.elf: $(BUILD)/pmicheck.elf boot/grub.cfg mk/image.mk
	@rm -rf $(BUILD)/netboot
	@grub-mknetdir $(GRUB_FLAGS) --net-directory=$(BUILD)/netboot
	@$(call boot_tree,$(BUILD)/netboot)
