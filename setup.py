"""Builds one shared library, free of Python, against the torch that is installed."""

import os
import platform
import shutil
import sys
import sysconfig
from pathlib import Path

import setuptools

PREPARE = "pip install torch 'setuptools>=77' ninja"

try:
    import torch
except ModuleNotFoundError:
    sys.exit(
        "warpbox is compiled against your own torch, which this build cannot see. Run:\n"
        f"    {PREPARE}\n"
        "    pip install --no-build-isolation <warpbox>"
    )
# Without build isolation pip ignores what pyproject.toml requires, and a new venv's can be older.
if int(setuptools.__version__.split(".")[0]) < 77:
    sys.exit(f"setuptools {setuptools.__version__} is too old. Run:\n    {PREPARE}")

SOURCES = Path("csrc")
PUBLIC_HEADERS = ("gpumat", "buffer_pool", "device", "mat", "operators", "stream", "type")
# Where a C++ program finds what the installed library needs: torch, and CUDA 13's or 12's runtime.
NEIGHBOURS = ("torch/lib", "nvidia/cu13/lib", "nvidia/cuda_runtime/lib")
# Machine code serves later GPUs of its own major number only. For 11.0 the driver compiles PTX.
DEFAULT_ARCHITECTURES = "7.5;8.0;8.6;9.0;10.0+PTX;12.0+PTX"
VECTOR_BITS = (128, 256, 512) if platform.machine() == "x86_64" else (128,)
STRICT = os.environ.get("WARPBOX_STRICT") == "1"

# Unfused arithmetic rounds alike on every back end. Exact 1s, and ties, depend on that.
CXX_FLAGS = ["-std=c++20", "-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fopenmp"]
CXX_FLAGS += ["-fvisibility=hidden", "-Wno-psabi", "-Wno-maybe-uninitialized"]
NVCC_FLAGS = ["-std=c++20", "-O3", "--fmad=false", "-Xcompiler=-fvisibility=hidden"]
if STRICT:
    CXX_FLAGS += ["-Wall", "-Wextra", "-Werror", f"-isystem{Path(torch.__file__).parent}/include"]
    NVCC_FLAGS += ["-Werror=all-warnings", "-Xptxas=-warn-spills,-Werror"]


def find_cuda_toolkit() -> Path:
    """CUDA_HOME, or the toolkit of the nvcc on PATH, or NVIDIA's packages from PyPI."""
    major = str(torch.version.cuda).split(".")[0]
    nvcc = shutil.which("nvcc")
    candidates = [
        os.environ.get("CUDA_HOME"),
        nvcc and Path(nvcc).resolve().parents[1],
        Path(sysconfig.get_path("platlib"), "nvidia", f"cu{major}"),
        "/usr/local/cuda",
    ]
    for candidate in candidates:
        if candidate and Path(candidate, "bin", "nvcc").exists():
            return Path(candidate)
    sys.exit(
        f"torch {torch.__version__} uses CUDA {torch.version.cuda}, but there is no nvcc. Run:\n"
        f"    pip install 'cuda-toolkit[nvcc,nvvm,crt,cccl]=={torch.version.cuda}.*'\n"
        "or set CUDA_HOME, or build for the CPU alone with WARPBOX_CPU_ONLY=1."
    )


def write_if_changed(path: Path, text: str) -> Path:
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return path


def instruction_set_units(source: Path) -> list[Path]:
    """One translation unit for each vector width; see csrc/core/cpu/isa_unit.h."""
    name = source.relative_to(SOURCES)
    return [
        write_if_changed(
            Path("build/units", name.parent, f"{name.stem}_{bits}.cpp"),
            f'#define WARPBOX_ISA {bits}\n#define WARPBOX_SOURCE "{name}"\n'
            '#include "core/cpu/isa_unit.h"\n',
        )
        for bits in VECTOR_BITS
    ]


with_cuda = torch.version.cuda is not None and os.environ.get("WARPBOX_CPU_ONLY") != "1"
architectures = ""
if with_cuda:
    # torch's build helpers read both variables, the first when they are imported.
    os.environ["CUDA_HOME"] = str(find_cuda_toolkit())
    present = {torch.cuda.get_device_capability(gpu) for gpu in range(torch.cuda.device_count())}
    architectures = os.environ["TORCH_CUDA_ARCH_LIST"] = (
        os.environ.get("TORCH_CUDA_ARCH_LIST")
        or ";".join(f"{major}.{minor}+PTX" for major, minor in sorted(present))
        or DEFAULT_ARCHITECTURES
    )
print(
    f"warpbox: building for {f'the CPU and CUDA {architectures}' if with_cuda else 'the CPU only'}"
)

from torch.utils import cpp_extension  # noqa: E402


def library() -> setuptools.Extension:
    sources: list[Path] = []
    for source in sorted(SOURCES.rglob("*.cpp")):
        sources += instruction_set_units(source) if source.stem.endswith("_cpu") else [source]
    if with_cuda:
        sources += sorted(SOURCES.rglob("*.cu"))
    make = cpp_extension.CUDAExtension if with_cuda else cpp_extension.CppExtension
    extension: setuptools.Extension = make(
        "warpbox.libwarpbox",
        [str(source) for source in sources],
        depends=[str(header) for header in SOURCES.rglob("*.h")],
        include_dirs=[str(SOURCES.resolve())],
        define_macros=[("WARPBOX_WITH_CUDA", None)] if with_cuda else [],
        extra_compile_args={"cxx": CXX_FLAGS, "nvcc": NVCC_FLAGS},
        extra_link_args=["-fopenmp", *(f"-Wl,-rpath,$ORIGIN/../{path}" for path in NEIGHBOURS)],
        py_limited_api=True,  # which keeps libtorch_python out
    )
    if with_cuda:  # NVIDIA's PyPI packages have the runtime under its full name only.
        runtime = f":libcudart.so.{str(torch.version.cuda).split('.')[0]}"
        extension.libraries = [runtime if lib == "cudart" else lib for lib in extension.libraries]
    return extension


write_if_changed(
    Path("ops/warpbox/_build_info.py"),
    '"""What the library was built for. Written by setup.py."""\n\n'
    f'TORCH_VERSION = "{torch.__version__}"\nCUDA_ARCHITECTURES = "{architectures}"\n',
)
for name in PUBLIC_HEADERS:
    header = Path("gpumat", f"{name}.h")
    write_if_changed("ops/warpbox/include" / header, (SOURCES / header).read_text())
setuptools.setup(
    ext_modules=[library()],
    cmdclass={"build_ext": cpp_extension.BuildExtension.with_options(no_python_abi_suffix=True)},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
