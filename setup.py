"""Compiles the Cython kernels. Everything else about the build is in pyproject.toml."""

import os

from Cython.Build import cythonize
from setuptools import Extension, setup

# Compensated sums and exact orientation tests need every product rounded, so no fused multiply-add.
FLAGS = ["-g0", "-ffp-contract=off"]
# A build that only checks the packaging can skip the optimiser, which takes most of the time.
FAST = ["-O0"] if os.environ.get("STREAMAGG_UNOPTIMISED") else ["-O3", "-finline-limit=2000"]

# Cython's support for arrays is most of what there is to compile, so the kernels share one copy.
SHARED = "streamagg._cython"

setup(
    ext_modules=cythonize(
        [
            Extension("*", ["streamagg/**/*.pyx"], extra_compile_args=FLAGS + FAST),
            Extension(SHARED, [], extra_compile_args=["-O1", "-g0"]),
        ],
        shared_utility_qualified_name=SHARED,
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "initializedcheck": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
