# Short commands over CMake. Each installs the Debian or Ubuntu packages that it lacks: see docs/building.md.

BUILD ?= build
# The recipes quote it, so their shell expands no tilde.
override BUILD := $(patsubst ~/%,$(HOME)/%,$(BUILD))
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
ARGS ?=
ifdef REQUIRE_GPU
export NNLAYERS_REQUIRE_GPU := $(REQUIRE_GPU)
endif
export CMAKE_GENERATOR ?= Ninja

PACKAGES := g++ cmake ninja-build git doctest-dev src/ examples/
CTEST := ctest --test-dir "$(BUILD)" --output-on-failure --no-tests=error --parallel $(JOBS)

# $(call build,targets,further packages)
define build
	@scripts/install-packages $(PACKAGES) $(2)
	cmake -S . -B "$(BUILD)" -DBUILD_TESTING=ON $(CMAKE_FLAGS)
	cmake --build "$(BUILD)" --parallel $(JOBS) --target $(1)
endef

.PHONY: all mlp table image control run test test-full test-interop bench sanitize-cpu sanitize-gpu fuzz lint clean
.NOTPARALLEL:

all:
	$(call build,all,dataset-fashion-mnist locales)

mlp:
	$(call build,mlp,dataset-fashion-mnist)

table image control:
	$(call build,$@)

run: mlp
	@"$(BUILD)/examples/mlp" $(if $(filter --predict%,$(ARGS)),,--curve "$(BUILD)/mlp-loss.svg") $(ARGS)

test: all
	$(CTEST) --label-exclude full

test-full: all
	$(call build,nnlayers_sweep)
	$(CTEST)

test-interop:
	$(call build,interop_bridge)
	@scripts/python-environment "$(BUILD)/interop" tests/interop/requirements.txt
	NNLAYERS_BRIDGE="$(BUILD)/tests/interop/interop_bridge" "$(BUILD)/interop/bin/pytest" --quiet tests/interop

bench:
	$(call build,benchmarks,bench/)
	bench/run "$(BUILD)" $(ARGS)

sanitize-cpu:
	@scripts/install-packages $(PACKAGES)
	JOBS=$(JOBS) tests/cpu/variant memory "$(BUILD)/memory"
	JOBS=$(JOBS) tests/cpu/variant threads "$(BUILD)/threads"

sanitize-gpu:
	$(call build,nnlayers_tests)
	scripts/sanitize-gpu "$(BUILD)/tests/nnlayers_tests" $(ARGS)

fuzz:
	@scripts/install-packages $(PACKAGES) tests/fuzz/
	tests/fuzz/run "$(BUILD)/fuzz" $(ARGS)

lint:
	@scripts/install-packages $(PACKAGES) bench/ clang-format-22 clang-tidy-22 libomp-22-dev
	scripts/lint "$(BUILD)" $(JOBS)

clean:
	rm -rf "$(BUILD)"
