# The commands are installed under target/, so nothing outside the checkout changes but Debian's packages.
INSTALLED := $(CURDIR)/target/installed
export PATH := $(INSTALLED)/bin:$(PATH)

.PHONY: demo test bench packages commands

demo: commands
	@scripts/demo

test: packages
	@scripts/install-packages chromium:chromium python3-jsonschema
	cargo test --workspace --locked

bench: packages
	python3 bench/compare.py

# npm and pip only download the libraries that the demo, the tests and the benchmark fuzz.
packages:
	@scripts/install-packages clang-22 llvm-22-dev lld-22 libclang-rt-22-dev g++ git:git npm:npm python3-pip:pip

commands: packages
	cargo install --quiet --locked --path fuzzer --root '$(INSTALLED)'
