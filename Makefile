# The commands are installed under target/, so nothing outside the checkout changes but Debian's packages.
INSTALLED := $(CURDIR)/target/installed
export PATH := $(INSTALLED)/bin:$(PATH)

.PHONY: demo test test-projects bench deb packages test-packages commands

demo: commands
	@scripts/demo

test: test-packages
	cargo test --workspace --locked

# Real projects with their own build systems and tests, which take minutes more.
test-projects: test-packages
	@scripts/install-packages autoconf automake libtool cmake meson
	cargo test --workspace --locked -- --ignored

deb: commands
	@scripts/package '$(INSTALLED)/bin' target

bench: packages
	python3 bench/compare.py

# npm and pip only download the libraries that the demo, the tests and the benchmark fuzz.
packages:
	@scripts/install-packages clang-22 llvm-22-dev lld-22 libclang-rt-22-dev g++ git:git npm:npm python3-pip:pip

test-packages: packages
	@scripts/install-packages clang-19 llvm-19-dev libclang-rt-19-dev chromium:chromium python3-jsonschema gnuplot-nox:gnuplot

commands: packages
	cargo install --quiet --locked --path fuzzer --root '$(INSTALLED)'
