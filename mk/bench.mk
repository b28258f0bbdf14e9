# pmicheck beside Debian's Linux, on the same emulated PMU: see docs/performance.md.

.PHONY: bench
bench: all linux-guest $(BUILD)/probe.elf $(addprefix $(BUILD)/hosts/,qemu10 linux-6.12 linux-newest)
	@PMICHECK_BUILD=$(abspath $(BUILD)) PYTHONPATH=tools $(PYTHON) tests/linux/bench.py

.PHONY: bench-runs
bench-runs:
	@$(MAKE) -s $(FETCHED)
	@mkdir -p $(BUILD) && env -u MAKEFLAGS -u MAKELEVEL scripts/time-runs $(BUILD)/timed
