# What takes too long for CI: the table of faults, and long runs in search of false alarms.

NOISY_RUNS := 200
LOADED_RUNS := 50

.PHONY: fault-table soak soak-noise soak-load soak-qemu

# FAULTS="a b" keeps the other rows; FAULTS=none renews only what is missing or out of date.
fault-table: all
	PMICHECK_BUILD=$(abspath $(BUILD)) PYTHONPATH=tools $(PYTHON) tests/system/fault_table.py $(FAULTS)

# One after another, so that only the part that is meant to has a loaded host.
soak: all
	@$(foreach part,noise load qemu,$(MAKE) soak-$(part) &&) true

soak-noise: all
	PMICHECK_NOISY_RUNS=$(NOISY_RUNS) $(PYTEST) tests/system/test_noise.py -k noisy_machine

soak-load: all
	PMICHECK_LOADED_RUNS=$(LOADED_RUNS) $(PYTEST) tests/system/test_noise.py -k loaded_host

soak-qemu: all $(QEMU10)
	$(PYTEST) tests/system
	PMICHECK_QEMU=$(abspath $(QEMU10)) $(PYTEST) tests/system
