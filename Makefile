# Each target first creates the virtual environment and builds the library, if it has to.
PYTHON ?= python3
TORCH ?= 2.14.1
VENV ?= .venv
# Rebuilds are for one GPU architecture: the card's, or this one if there is no card.
ARCH ?= $(if $(shell nvidia-smi -L 2>/dev/null),,9.0)
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

TORCHVISION_2.14.1 := 0.29.1
TORCHVISION_2.11.0 := 0.26.0
TORCHVISION := $(if $(TORCHVISION_$(TORCH)),torchvision==$(TORCHVISION_$(TORCH)),torchvision)
INSTALLED := $(VENV)/installed-$(TORCH)
HAS_NVCC := $(shell command -v nvcc)$(wildcard $(CUDA_HOME)/bin/nvcc)

MAKEFLAGS += -j$(JOBS) --no-print-directory
export WARPBOX_STRICT ?= 1
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo test build benchmark lint format clean

demo: build
	python -m examples.fit_boxes $(if $(DATA),--data "$(DATA)")

test: build emulator-plain
	python -m pytest -q -n $(JOBS) $(PYTEST)

benchmark: build
	python -m benchmarks $(FILTER)

# ninja decides what is out of date. The log is shown only if the build fails.
build: $(INSTALLED)
	@mkdir -p build && echo "Compiling (some minutes the first time; see build/log)"
	@MAX_JOBS=$(JOBS) TORCH_CUDA_ARCH_LIST="$(ARCH)" python setup.py build_ext --inplace --force \
	  --build-temp build/torch-$(TORCH) --build-lib build/torch-$(TORCH)/lib > build/log 2>&1 \
	  || { grep -v '^\[[0-9/]*\] ' build/log; exit 1; }
	@grep '^warpbox:' build/log

$(INSTALLED): requirements.txt
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	rm -f $(VENV)/installed-*
	$(VENV)/bin/pip install -q torch==$(TORCH) $(TORCHVISION) -r requirements.txt \
	  $(if $(HAS_NVCC),,'cuda-toolkit[nvcc,cccl]')
	echo "$(abspath ops)" > "$$($(VENV)/bin/python -c \
	  'import sysconfig; print(sysconfig.get_path("purelib"))')/warpbox.pth"
	touch $@

clean:
	rm -rf build out ops/warpbox/libwarpbox.so ops/warpbox/_build_info.py

include tests/emulator/rules.mk
