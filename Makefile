# Each target first creates the virtual environment and builds the library, if it has to.
PYTHON ?= python3
TORCH ?= 2.14.1
VENV ?= .venv
# Rebuilds are for one GPU architecture: the card's, or this one. Empty means all.
ARCH ?= $(if $(shell nvidia-smi -L 2>/dev/null),,9.0)
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

TORCHVISION_2.14.1 := 0.29.1
TORCHVISION_2.11.0 := 0.26.0
TORCHVISION := $(if $(TORCHVISION_$(TORCH)),torchvision==$(TORCHVISION_$(TORCH)),torchvision)
INSTALLED := $(VENV)/installed-$(TORCH)
TORCH_DIR = $(abspath $(shell echo $(VENV)/lib/python*/site-packages/torch))
HAS_NVCC := $(shell command -v nvcc)$(wildcard $(CUDA_HOME)/bin/nvcc)

MAKEFLAGS += --no-print-directory
export WARPBOX_STRICT ?= 1
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo deploy test test-orders test-sanitize test-trace test-widths benchmark \
  lint format build clean

demo: build
	python -m examples.fit_boxes $(if $(DATA),--data "$(DATA)")

test: build emulator-plain
	python -m pytest -q -n $(JOBS) $(PYTEST)

# Unlike an installed library, the checkout's does not lie beside torch.
deploy: build
	cmake -S examples/deploy -B build/deploy -G Ninja --log-level=warning \
	  -DTORCH_DIR=$(TORCH_DIR) -DWARPBOX_DIR=$(abspath ops/warpbox)
	cmake --build build/deploy
	python -W ignore -m examples.deploy.model build/deploy/model.pt
	export LD_LIBRARY_PATH=$(TORCH_DIR)/lib:$(TORCH_DIR)/../nvidia/cu13/lib; \
	  build/deploy/deploy build/deploy/model.pt && build/deploy/deploy tests/stored/script-0.1.pt

benchmark: build
	python -m benchmarks $(FILTER)

# What `test` leaves to CI: see docs/testing.md.
KERNEL_TESTS = python -m pytest -q -n $(JOBS) -m "not machinery"

test-orders: build emulator-plain
	$(KERNEL_TESTS) -k emulated --thread-order forward
	$(KERNEL_TESTS) -k emulated --thread-order reverse

# Python is not built with the sanitizers, so their runtime, and the one it wraps, are preloaded.
test-sanitize: build emulator-sanitize
	find build/emulator/sanitize -name '*.gcda' -delete
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	  $(KERNEL_TESTS) -k "emulated or cpu" --emulator sanitize --capture sys
	python tests/emulator/line_coverage.py

test-trace: build emulator-trace
	$(KERNEL_TESTS) -k emulated --emulator trace

test-widths: build emulator-plain
	ATEN_CPU_CAPABILITY=avx2 $(KERNEL_TESTS) -k cpu
	ATEN_CPU_CAPABILITY=default $(KERNEL_TESTS) -k cpu

CXX_SOURCES = $(shell git ls-files '*.h' '*.cpp' '*.cu')

lint: build
	ruff check
	ruff format --check
	mypy
	@clang-format --dry-run --Werror $(CXX_SOURCES)
	$(MAKE) -j$(JOBS) $(addprefix tidy/,$(filter-out %.h,$(CXX_SOURCES)))

# CPU kernels are read at one vector width, and CUDA kernels through the emulator's header.
tidy/%:
	@echo clang-tidy $* && clang-tidy --quiet $* -- -x c++ -std=c++20 -Itests/emulator/include \
	  -Itests/emulator -Icsrc -isystem $(TORCH_DIR)/include -isystem $(TORCH_DIR)/include/torch/csrc/api/include \
	  $(if $(filter %_cpu.cpp,$*),$(if $(filter x86_64,$(shell uname -m)),-DWARPBOX_ISA=512 -march=x86-64-v4,-DWARPBOX_ISA=128))

format: $(INSTALLED)
	ruff format
	ruff check --fix
	@clang-format -i $(CXX_SOURCES)

# ninja decides what is out of date. The log is shown only if the build fails.
build: $(INSTALLED)
	@mkdir -p build && echo "Compiling (some minutes the first time; see build/log)"
	@MAX_JOBS=$(JOBS) TORCH_CUDA_ARCH_LIST="$(ARCH)" python setup.py build_ext --inplace --force \
	  --build-temp build/torch-$(TORCH) --build-lib build/torch-$(TORCH)/lib > build/log 2>&1 \
	  || { grep -v -e '^\[[0-9/]*\] ' -e ' -MF ' build/log; exit 1; }
	@grep '^warpbox:' build/log

$(INSTALLED): requirements.txt
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	rm -f $(VENV)/installed-*
	$(VENV)/bin/pip install -q torch==$(TORCH) $(TORCHVISION) -r requirements.txt \
	  $(if $(HAS_NVCC),,'cuda-toolkit[nvcc,nvvm,crt,cccl]')
	echo "$(abspath ops)" > "$$($(VENV)/bin/python -c \
	  'import sysconfig; print(sysconfig.get_path("purelib"))')/warpbox.pth"
	touch $@

clean:
	rm -rf build out $(addprefix ops/warpbox/,libwarpbox.so _build_info.py include)

include tests/emulator/rules.mk
