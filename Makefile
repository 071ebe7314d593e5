# The commands are installed under target/, so nothing outside the checkout changes but Debian's packages.
INSTALLED := $(CURDIR)/target/installed
INSTALL := cargo install --quiet --locked --path fuzzer --root '$(INSTALLED)'
# Unit tests need no S3 client. End-to-end tests use the installed commands, which have it.
TEST := cargo test --workspace --locked --no-default-features --features wayfuzz-passes/default
END_TO_END := $(TEST) --test end_to_end --

.PHONY: demo test test-projects test-services test-clusters bench deb packages test-packages commands python

# The demo needs no S3 client, which would be a fifth of its build.
demo: packages
	$(INSTALL) --no-default-features
	@PATH='$(INSTALLED)/bin':"$$PATH" scripts/demo

test: test-packages
	$(TEST)

# Real projects with their own build systems and tests, and the longest searches, which take minutes more.
test-projects: test-packages
	@scripts/install-packages autoconf automake libtool cmake meson
	$(END_TO_END) --ignored --skip services:: --skip clusters::

# A real S3 server and a full disk. It needs micromamba, and leave to make a user namespace.
test-services: packages target/seaweedfs
	$(END_TO_END) --ignored services::

target/seaweedfs:
	micromamba create --quiet -y -p '$(CURDIR)/$@' -c conda-forge seaweedfs

# A real Slurm of one node, and the schema of Kubernetes. It needs root.
test-clusters: packages
	@scripts/install-packages slurmctld slurmd slurm-client munge python3-venv
	python3 -m venv target/kubernetes && target/kubernetes/bin/pip install --quiet kubernetes-validate
	$(END_TO_END) --ignored clusters::

deb: commands
	@scripts/package '$(INSTALLED)/bin' target

bench: packages
	python3 bench/compare.py

# npm and pip only download the libraries that the demo, the tests and the benchmark fuzz.
packages:
	@scripts/install-packages clang-22 llvm-22-dev lld-22 libclang-rt-22-dev g++ git:git npm:npm python3-pip:pip

test-packages: packages
	@scripts/install-packages clang-19 llvm-19-dev libclang-rt-19-dev libc++-22-dev libc++abi-22-dev chromium:chromium python3-jsonschema gnuplot-nox:gnuplot openssl:openssl lcov:genhtml z3:z3

commands: packages
	$(INSTALL)

# A virtual environment with the wheel. It needs Python 3.12 or later, or else micromamba.
python:
	scripts/install-python target/python
