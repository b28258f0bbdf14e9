"""The host command: boots the pmicheck kernel in QEMU, and judges, compares and plots its logs."""
