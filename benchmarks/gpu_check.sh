#!/usr/bin/env bash
# Builds, tests and times warpbox on this machine's GPU. Needs PyTorch, torchvision, pytest,
# Hypothesis, SciPy, OpenCV and nvcc, but no network.
#
#   benchmarks/gpu_check.sh OUTPUT_FOLDER [build] [test] [memcheck] [racecheck] [benchmark]
#
# With no stage named, all run. Each writes OUTPUT_FOLDER/<stage>.log, and a failed one does not
# stop the rest. FILTER narrows the benchmarks, and PYTHON names the interpreter.
set -uo pipefail

[[ $# -ge 1 ]] || { sed -n '2,8s/^# \?//p' "$0"; exit 2; }
mkdir -p "$1" && output=$(realpath "$1") || exit 2
shift
cd "$(dirname "$0")/.." || exit 2
export PYTHONPATH=$PWD/ops${PYTHONPATH:+:$PYTHONPATH}
python=${PYTHON:-python3}

stage_build() {
  nvidia-smi
  # setup.py builds for the cards that it sees.
  env -u TORCH_CUDA_ARCH_LIST MAX_JOBS="$(nproc)" "$python" setup.py build_ext --inplace --force \
    --build-temp build/gpu --build-lib build/gpu/lib
}

# Without this, tests that all skip would pass.
require_gpu() { "$python" -c 'import torch; torch.ones(1, device="cuda")'; }

stage_test() { require_gpu && timeout 400 "$python" -m pytest -q -rs -m cuda; }

# Without PyTorch's cache each tensor is an allocation of its own, whose ends the tool can see.
# The contract suite has every operator's kernels, and the others have the rest of the denoisers' and mats'.
sanitize() {
  require_gpu && PYTORCH_NO_CUDA_MEMORY_CACHING=1 timeout 300 compute-sanitizer --tool "$1" \
    --error-exitcode 1 --kernel-name kns=warpbox "$python" -m pytest -q -x -m "cuda and not machinery" \
    tests/contract/test_values.py tests/denoise tests/gpumat/test_operators.py \
    -k "not test_values or $2"
}
stage_memcheck() { sanitize memcheck "float32 or misaligned or empty"; }
stage_racecheck() { sanitize racecheck "padded"; }

stage_benchmark() {
  "$python" -m benchmarks "${FILTER:-}" --device cuda --json "$output/benchmarks.json"
}

status=0
[[ $# -gt 0 ]] || set -- build test memcheck racecheck benchmark
for stage in "$@"; do
  SECONDS=0
  if "stage_$stage" > "$output/$stage.log" 2>&1; then
    echo "$stage: passed in $SECONDS s"
  else
    echo "$stage: FAILED after $SECONDS s"
    tail -n 15 "$output/$stage.log"
    status=1
  fi
done
exit $status
