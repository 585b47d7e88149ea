"""Builds the C++ core. Everything else about the package is in pyproject.toml."""

import os
import platform
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pybind11
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

CSRC = Path("csrc")
# Multiply-adds fuse only where the source says so, so that every loop rounds a pixel alike.
FLAGS = ["-std=c++17", "-fvisibility=hidden", "-ffp-contract=off", "-fno-math-errno", "-pthread"]
# Each *.simd.cpp is compiled once for each of these; csrc/dispatch.cpp picks one at run time.
INSTRUCTION_SETS: dict[str, list[str]] = {"baseline": []}
if platform.machine() == "x86_64":
    AVX2 = ["-mavx2", "-mfma", "-mf16c"]
    AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
    INSTRUCTION_SETS |= {"avx2": AVX2, "avx512": AVX512}
GPU_PACKAGES = {f"fastpalm.kernels.{name}": f"kernels/{name}" for name in ("cuda", "triton")}


class BuildCore(build_ext):
    def build_extension(self, ext: Extension) -> None:
        if self.compiler.compiler_type != "unix":
            raise CompileError("the C++ core needs GCC or Clang")
        digest = runpy.run_path("fastpalm/ops/cpu/digest.py")["source_digest"](CSRC)
        own_flags = {"digest.cpp": [f'-DFASTPALM_DIGEST="{digest}"']}
        optimize = [] if "-O" in os.environ.get("CXXFLAGS", "") else ["-O3", "-g0"]

        def compile_one(job: tuple[str, str]) -> str:
            isa, source = job
            flags = [*FLAGS, *optimize, *own_flags.get(Path(source).name, [])]
            if source.endswith(".simd.cpp"):
                flags += [f"-DFASTPALM_ISA={isa}", *INSTRUCTION_SETS[isa]]
            folder = os.path.join(self.build_temp, isa)
            return self.compiler.compile(
                [source], folder, include_dirs=[pybind11.get_include()], extra_postargs=flags
            )[0]

        # Baseline first: of an inline function's copies, the linker keeps the first.
        jobs = [
            (isa, source)
            for isa in INSTRUCTION_SETS
            for source in ext.sources
            if isa == "baseline" or source.endswith(".simd.cpp")
        ]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(compile_one, jobs))
        self.compiler.link_shared_object(
            objects,
            self.get_ext_fullpath(ext.name),
            libraries=["dl"],
            extra_postargs=["-pthread"],
            target_lang="c++",
        )


setup(
    packages=sorted({*find_packages(include=["fastpalm", "fastpalm.*"]), *GPU_PACKAGES}),
    package_dir=GPU_PACKAGES,
    package_data={"fastpalm": ["py.typed"], "fastpalm.kernels.cuda": ["*.cu", "*.cuh"]},
    # Optional: with no compiler the install still succeeds, and the reference runs.
    ext_modules=[Extension("fastpalm._core", sorted(map(str, CSRC.glob("*.cpp"))), optional=True)],
    cmdclass={"build_ext": BuildCore},
    options={"build_ext": {"force": True}},
)
