# The entry points. CMake does the building; docs/contributing.md describes each target.
NATIVE_ARCH := $(if $(filter aarch64,$(shell uname -m)),arm64,amd64)
ARCH := $(NATIVE_ARCH)
CROSS := $(filter-out $(NATIVE_ARCH),$(ARCH))
$(if $(filter-out arm64,$(CROSS)),$(error ARCH=$(ARCH) cannot be built here: leave it out, or give ARCH=arm64))
BUILD ?= build$(CROSS:%=/%)
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
MINUTES ?= 30

arm_build = $(BUILD)$(if $(filter amd64,$(NATIVE_ARCH)),/arm64)
cross_flags = -DCMAKE_TOOLCHAIN_FILE=cmake/cross/$(ARCH).cmake -DCMAKE_SYSROOT="$$sysroot"
configure = $(if $(CROSS),sysroot=$$(scripts/sysroot $(ARCH)) &&) \
	cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING $(if $(CROSS),$(cross_flags)) $(CMAKE_FLAGS)

.PHONY: all run test test-programs test-slow test-limits test-conda test-kernels test-cluster test-packages lint \
	soak bench gpu-check test-clickhouse fuzz test-storms test-unwinder tarball deb image install clean

all:
	@scripts/packages check build
	@test -f $(BUILD)/build.ninja || { $(configure); }
	@cmake --build $(BUILD)

# sudo drops the environment, and with it any flags that were set there.
run:
	@scripts/packages install build
	@$(MAKE) --no-print-directory all
	@if [ "$$(id -u)" = 0 ]; then exec $(BUILD)/kernlight up $(ARGS); fi; \
	echo "Sampling every process needs root: running 'sudo $(BUILD)/kernlight up'." >&2; \
	exec sudo $$(env | sed -n 's/^\(KERNLIGHT_[A-Z_]*\)=.*/--preserve-env=\1/p') $(BUILD)/kernlight up $(ARGS)

test-programs:
	@scripts/packages install build test
	@$(configure) -DKERNLIGHT_TESTS=ON $${KERNLIGHT_CUDA_INCLUDE:+"-DKERNLIGHT_CUDA_INCLUDE=$$KERNLIGHT_CUDA_INCLUDE"}
	@cmake --build $(BUILD) --target all tests

test: test-programs
	@scripts/run-tests $(BUILD) unit system page

test-slow test-conda test-limits: test-programs
	@scripts/run-tests $(BUILD) $(@:test-%=%)

test-storms: test-programs
	@cmake --build $(BUILD) --target storms
	@scripts/run-tests $(BUILD) storms

test-kernels: test-programs
	@scripts/packages install kernels
	@$(MAKE) --no-print-directory tarball deb ARCH=arm64 BUILD=$(arm_build)
	@cmake --build $(arm_build) --target tests
	@scripts/run-tests $(BUILD) kernels

test-unwinder: test-programs
	@cmake --build $(BUILD) --target compare_unwinders
	@scripts/run-tests $(BUILD) unwinder

test-cluster: test-programs image
	@scripts/packages install cluster
	@scripts/run-tests $(BUILD) cluster

test-clickhouse: test-programs image
	@scripts/packages install clickhouse cluster
	@scripts/run-tests $(BUILD) clickhouse

test-packages: test-programs
	@scripts/packages install packaging packages
	@scripts/run-tests $(BUILD) packages

fuzz:
	@scripts/packages install build test fuzz
	@$(configure) -DKERNLIGHT_TESTS=ON
	@cmake --build $(BUILD) --target fuzzing
	@KERNLIGHT_BUILD=$(BUILD) PYTHONPATH=tests:tests/system /usr/bin/python3 tests/fuzz/run.py $(ARGS)

soak: test-programs
	@scripts/packages install soak
	@KERNLIGHT_BUILD=$(BUILD) PYTHONPATH=tests /usr/bin/python3 tests/soak/soak.py $(MINUTES)

lint: test-programs
	@scripts/packages install lint
	@scripts/lint $(BUILD)

bench: test-programs
	@scripts/packages install bench clickhouse
	@KERNLIGHT_BUILD=$(BUILD) /usr/bin/python3 bench/main.py $(ARGS)

gpu-check: test-programs
	@tests/gpu-check/make-bundle $(BUILD)

tarball deb image: all
	@scripts/packages install packaging
	@deploy/$@/make-$@ $(BUILD)

install: all
	DESTDIR="$(DESTDIR)" cmake --install $(BUILD) --prefix "$(PREFIX)"

clean:
	rm -rf $(BUILD)
