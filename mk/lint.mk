# Linters that cover the whole tree. clang-tidy needs each part's flags: see `tidy` below.

TEST_PACKAGES += clang-format clang-tidy flake8 shellcheck git
LINTERS += lint-format lint-flake8 lint-shell

tracked = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))

# $(call tidy,FILES,FLAGS) in a recipe
tidy = printf '%s\n' $(1) | xargs -P$(JOBS) -I{} clang-tidy --quiet {} -- $(2) -fno-caret-diagnostics

.PHONY: format lint-format lint-flake8 lint-shell
format:
	@clang-format -i $(call tracked,'*.c' '*.h')

lint-format:
	@clang-format --dry-run -Werror $(call tracked,'*.c' '*.h')

lint-flake8:
	$(PYTHON) -m flake8

lint-shell:
	@grep -lE '^#!.*\b(ba)?sh$$' $(call tracked) | xargs shellcheck
