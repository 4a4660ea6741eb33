"""Sound inputs for the fuzzers of text, which start from them."""

import json
from pathlib import Path

CASES = Path(__file__).resolve().parents[1] / "cases"

WORDS = [
    "a7.5 8.0;9.0a+PTX 100f-real compute_120 Blackwell all-major 'RTX 4090'",
    "c>=12.0, !=12.4, <13",
    "d535.104.05",
    "fname, driver_version\r\nNVIDIA A100-SXM4-80GB, 535.104.05\r\nT4@12.2\n# a comment\n",
    "gNVIDIA GeForce RTX 4070 Ti SUPER",
    "r-i https://a:b@localhost/cu128\ntorch==2.7.0+cu126 ; os_name == 'posix' \\\n --hash=sha256:0\n"
    "nvidia-cublas-cu12>=12.4\nx @ file:///x-1.0-py3-none-any.whl\n",
    "timage:{cuda}-{variant}",
    "v1!2.0.post1.dev3+cu128.torch27",
    "wmy_lib-1.0+cu128-1-cp38-abi3-manylinux_2_28_x86_64.whl",
]
COMMAND = (
    "nvcc -c 'a b.cu' -o a.o -gencode arch=compute_80,code=\\\"sm_80,compute_80\\\" -arch=sm_90a -rdc=true "
    "-Xcompiler=-fPIC,-O2 -Xptxas -v -Xfatbin -compress-all -std=c++17 -DX=1 -Iinclude -MD -MF a.d -lcudart"
)
OUTPUTS = [
    '/p/a.cu(3): error: identifier "x" is undefined\n    x;\n    ^\n'
    '   detected during instantiation of "k"\n',
    "ptxas /tmp/a.ptx, line 9; error   : Feature 'wgmma' not supported on .target 'sm_80'\n",
    "a.cpp:1:10: fatal error: nccl.h: No such file or directory\nninja: build stopped: subcommand failed.\n",
    "CMake Error at CMakeLists.txt:3 (message):\n  CUDA 12.9 is needed\n\nmake: *** [all] Error 1\n",
    'Traceback (most recent call last):\n  File "/p/t.py", line 3, in f\n    k()\n'
    "RuntimeError: no H100 at 0x1f\n",
    '#$ PATH=/cuda/bin\n#$ gcc -D__CUDA_ARCH__=800 -E -x c++ "a.cu" -o "/t/a.cpp1.ii"\n'
    '#$ "$CICC_PATH/cicc" -arch compute_80 --stub_file_name "/t/a.stub.c" "/t/a.cpp1.ii" -o "/t/a.ptx"\n'
    '#$ ptxas -arch=sm_80 "/t/a.ptx" -o "/t/a.cubin"\n#$ fatbinary --create="/t/a.fatbin"\n'
    '#$ gcc -E -x c++ "a.cu" -o "/t/a.cpp4.ii"\n#$ cudafe++ "/t/a.cpp4.ii"\n#$ gcc -c "/t/a.cpp" -o "a.o"\n',
]
TEXTS = [
    '# 1 "/cuda/a.h" 1 3\nnamespace n { template <class T> T f(T x) { return x; } struct S; }\n'
    '# 2 "a.cu" 2\n#pragma unroll\nvoid kernel() { n::f(1\'000); auto s = R"x(})x"; \'"\'; }\n',
    ".version 8.0\n.extern .func g();\n.const .b8 c[64];\n.entry k(.param .b8 p[16])\n.maxntid 256, 1, 1\n"
    "{\n.shared .align 4 .b8 s[49152];\nret;\n}\n",
]


def text_seeds():
    database = [{"directory": "/p", "file": "a b.cu", "command": COMMAND}]
    logs = [case["log"] for case in json.loads((CASES / "logs.json").read_text())]
    texts = {
        "manifest": [path.read_text() for path in sorted(CASES.glob("released/**/cuarch.toml"))],
        "lock": [path.read_text() for path in sorted(CASES.glob("released/**/*.lock"))],
        "words": WORDS,
        "commands": [COMMAND, json.dumps(database)],
        "log": logs,
        "output": OUTPUTS,
        "text": TEXTS,
    }
    return {target: [text.encode() for text in inputs] for target, inputs in texts.items()}
