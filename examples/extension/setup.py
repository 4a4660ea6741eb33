from cuarch.torch import BuildExtension, CUDAExtension
from setuptools import setup

setup(
    ext_modules=[CUDAExtension("warpsum._C", ["csrc/ops.cpp"])],
    cmdclass={"build_ext": BuildExtension},
)
