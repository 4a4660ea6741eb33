"""Holds the stand-in nvcc to the real one of each installed toolkit."""

import json
import random
import re
import shlex
import shutil

import pytest
from support import ROOT, TOOLKITS, cuarch_json, nvcc, run, write
from trace_support import targets, trace

TABLE = json.loads((ROOT / "data/nvcc.json").read_text())
INSTALLED = [version for version in TABLE["measured"] if (TOOLKITS / version).is_dir()] or ["13.0"]
each_toolkit = pytest.mark.parametrize("version", INSTALLED)
ARCHS = [
    "35",
    "52",
    "70",
    "75",
    "80",
    "86",
    "87",
    "89",
    "90",
    "90a",
    "100",
    "100a",
    "100f",
    "101",
    "103",
    "103a",
    "103f",
    "110",
    "120",
    "120a",
    "120f",
    "121",
    "121f",
    "130",
]


def images(steps):
    found = re.findall(r"kind=(elf|ptx),sm=(\w+)", steps)
    return {("compute_" if kind == "ptx" else "sm_") + sm for kind, sm in found}


def real_answer(version, folder, flags):
    return run(nvcc(version), "--dryrun", "-c", "k.cu", *shlex.split(flags), cwd=folder, status=None)


def read_by_cuarch(version, folder, commands):
    """What cuarch makes of each set of flags. `audit` reads them as the stand-in does, all in one process."""
    entries = [
        {"directory": str(folder), "file": f"{index}.cu", "command": f"nvcc -c {index}.cu {flags}"}
        for index, flags in enumerate(commands)
    ]
    write(folder, {"k.cu": "", "compile_commands.json": json.dumps(entries)})
    report = cuarch_json("audit", "compile_commands.json", "--cuda", version, cwd=folder, status=None)
    return [report["builds"][0]["sources"][f"{index}.cu"] for index in range(len(commands))]


def random_target_flags(rng):
    arch = rng.choice(ARCHS)
    near = [other for other in ARCHS if abs(ARCHS.index(other) - ARCHS.index(arch)) <= 3]
    code = f"{rng.choice(['sm', 'sm', 'compute'])}_{rng.choice([arch, rng.choice(near)])}"
    return rng.choice(
        [
            f"-gencode arch=compute_{arch},code={code}",
            f"-gencode=arch=compute_{arch},code=[{code},compute_{arch}]",
            f"'--generate-code=code=\"{code},sm_{arch}\",arch=compute_{arch}'",
            f"-arch={code}",
            f"--gpu-architecture compute_{arch} -code {code},sm_{arch}",
            f"-gencode arch=compute_{arch},code=sm_{arch} -gencode arch=compute_100f,code=sm_100f",
        ]
    )


@each_toolkit
def test_targets_and_pairs(version, tmp_path):
    rng = random.Random(version)
    commands = [random_target_flags(rng) for _ in range(200)]
    commands += [
        "-arch=all",
        "-arch all-major",
        "-arch=sm_80 -arch=sm_86",
        "-arch=sm_80 -code=sm_80",
        "-code=sm_80",
    ]
    commands += ["-arch=8.0", "-arch sm80", "-gencode arch=compute_80", "-gencode arch=sm_80,code=sm_80"]
    commands += ["-gencode arch=compute_80,code=sm_80,compute_80", "-gencode arch=compute_,code=sm_"]
    wrong = []
    for flags, ours in zip(commands, read_by_cuarch(version, tmp_path, commands), strict=True):
        real = real_answer(version, tmp_path, flags)
        is_refused = bool(ours["rejected"] or ours["rejected_flags"])
        if is_refused and real.returncode == 0:
            # Some pairs get as far as ptxas.
            real = run(nvcc(version), "-c", "k.cu", *shlex.split(flags), cwd=tmp_path, status=None)
        if is_refused != (real.returncode != 0) or (
            not is_refused and set(ours["targets"]) != images(real.stderr)
        ):
            wrong.append((flags, ours, real.stderr[-200:] if real.returncode else images(real.stderr)))
    assert not wrong


@each_toolkit
def test_every_option_and_choice(version, tmp_path):
    values = {"nothing": "", "text": "=x", "number": "=1", "boolean": "=true"}
    commands = [
        "-fPIC",
        "--no-such",
        "-Ofast",
        "-O3",
        "-t4",
        "-m=64",
        "-Ifoo",
        "-rdc=yes",
        "-rdc=1",
        "-maxrregcount=0x40",
        "-diag-suppress 20012,186",
        "-Werror=reorder,all-warnings",
        "-lineinfo=1",
        "-std=gnu++17",
        "-t",
    ]
    for name, row in TABLE["options"].items():
        if not re.fullmatch(
            r"--(gpu-.*|generate-code|dependency-output|options-file|machine|x|help|version|list-gpu-.*)",
            name,
        ):
            endings = [f"={choice}" for choice in row.get("choices", [])] or [values.get(row["takes"], "=x")]
            commands += [row.get("short", name) + ending for ending in endings]
            if row["takes"] in ("number", "choice"):
                commands.append(f"{name}{endings[0]},{endings[0][1:]}")
    wrong = []
    for flags, ours in zip(commands, read_by_cuarch(version, tmp_path, commands), strict=True):
        # An option alone may also lack a companion, which is not what the table is about.
        real = real_answer(version, tmp_path, flags).stderr
        is_refused = (
            re.search("Unknown option|is not defined for option|: expected|argument expected", real)
            is not None
        )
        if bool(ours["rejected_flags"]) != is_refused:
            wrong.append((flags, real[-200:]))
    assert not wrong


# Pieces of command lines as builds really get them wrong, or oddly right.
PHASES = ["-c", "-c", "-c", "-dc", "-ptx", "-cubin", "-fatbin"]
TARGET_WORDS = [
    "-arch=sm_80",
    "-arch=compute_80",
    "-arch all-major",
    "'-arch=sm_80 '",
    "'-arch sm_80'",
    "-arch=sm_80,sm_86",
    "-gencode arch=compute_80,code=sm_80",
    "-gencode arch=compute_86,code=sm_86",
    "-gencode=arch=compute_80,code=[sm_80,compute_80]",
    "-gencode 'arch=compute_80, code=sm_80'",
    "'-gencode=arch=compute_80,code=sm_80 '",
    "-gencode arch=compute_80,code=sm_80,",
    "-gencode 'arch=compute_80,code=[sm_80, compute_80]'",
    "-gencode 'arch = compute_80,code = sm_80'",
    "-gencode 'arch=compute_80,code=sm_80;arch=compute_90,code=sm_90'",
    "-gencode arch=compute_80,code=sm_80 arch=compute_90,code=sm_90",
    r"""-gencode 'arch=compute_80,code=\"sm_80,compute_80\"'""",
    """-gencode 'arch=compute_80,code="sm_80,compute_80"'""",
    "-gencode arch=compute_80,code=[sm_80",
    "-gencode arch=compute_80,code=lto_80",
    "-arch=compute_80 '-code=sm_80, sm_86'",
]
OTHER_WORDS = [
    "-O3",
    "-O 2",
    "-Os",
    "-O-1",
    "-G",
    "-lineinfo",
    "'-lineinfo '",
    "-dlto",
    "-ewp",
    "-rdc=true",
    "-rdc=false",
    "-std=c++17",
    "-std=c++20",
    "-std=gnu++17",
    "-Ofc=max",
    "--Ofast-compile min",
    "-hls=use-lcs",
    "-maxrregcount=",
    "-m64",
    "-m 16",
    "--use_fast_math",
    "--use-fast-math",
    "-fPIC",
    "-MF x.d",
    "-MD -MF x.d",
    "-DA=1",
    '"-DA=it\'s"',
    "'-DA=\"'",
    "-I ''",
    "''",
    "/bigobj",
    "@flags.rsp",
    "other.o",
    "-optf flags.rsp",
    "-optf quoted.rsp",
    "-Xcompiler @flags.rsp",
    "-Xcompiler -fPIC,-Wall",
    "-Xcompiler /bigobj",
    "-Xcompiler=--no-such",
    "-Xlinker @loader_path",
    "-forward-unknown-to-host-compiler -Wall",
    "-forward-unknown-to-host-compiler --use-fast-math",
    "-Xptxas -v",
    "-Xptxas=-O3,-v",
    "-Xptxas=--split-compile=2",
    "-Xptxas -dlcm=ca",
    "-Xptxas=-O=x",
    "--ptxas-options=--no-such",
    "-Xfatbin=-compress-all",
    "-Xfatbin=-compress-mode=size",
    "-Xcudafe --diag_suppress=177",
    "--compress-mode=size",
]
VARIABLES = [""] * 12 + [
    """NVCC_APPEND_FLAGS='-gencode=arch=compute_80,code="sm_80,compute_80"'""",
    """NVCC_PREPEND_FLAGS="-DA=it's -w\"""",
    """NVCC_APPEND_FLAGS='"-O3"'""",
]


@pytest.mark.parametrize("version", ["11.8", "12.8", "13.0"])
@pytest.mark.parametrize("count", [40, pytest.param(600, marks=pytest.mark.slow)])
def test_awkward_command_lines(version, count, tmp_path):
    rng = random.Random(f"{version} {count}")
    lines = []
    for index in range(count):
        words = [rng.choice(TARGET_WORDS[:1] * 9 + TARGET_WORDS) for _ in range(rng.choice([1, 1, 2]))]
        words += rng.sample(OTHER_WORDS, rng.choice([0, 1, 1, 2]))
        lines.append(f"{rng.choice(VARIABLES)} nvcc {rng.choice(PHASES)} {index}.cu -o out {' '.join(words)}")
    files = {
        "flags.rsp": "-O2 -w",
        "quoted.rsp": '"-DA=x y" -DB=it\'s',
        "other.o": "",
        "build.sh": "\n".join(lines) + "\ntrue",
    }
    project = write(tmp_path, files | {f"{index}.cu": "" for index in range(count)})
    report = trace(project, cuda=version, command="sh build.sh", status=None)
    doubts = " ".join(
        finding["message"] for finding in report["findings"] if finding["code"] == "not-checked"
    )

    def passes(line):
        return (
            run("sh", "-c", line.replace(" nvcc ", f" {nvcc(version)} "), cwd=project, status=None).returncode
            == 0
        )

    wrong = []
    for index, line in enumerate(lines):
        source = report["builds"][0]["sources"][f"{index}.cu"]
        is_refused = bool(source["rejected"] or source["rejected_flags"])
        # Only a real compile shows what the tools refuse.
        is_taken = passes(line + " --dryrun") and (
            not re.search("-X|-options|-forward|-dlto", line) or passes(line)
        )
        is_doubted = "--no-such`" in doubts and "--ptxas-options=--no-such" in line
        if is_refused == is_taken and not is_doubted:
            wrong.append(line)
    print(f"{count - len(wrong)} of {count} agree", *wrong, sep="\n")
    assert len(wrong) <= count // 100


QUESTIONS = [
    "nvcc --version | grep -e NVIDIA.*driver -e release",
    "nvcc --list-gpu-arch",
    "nvcc -code-ls",
    "nvcc --list-gpu-arch --list-gpu-code",
    "nvcc --help | grep -o \"'sm_[0-9af]*'[,.]\" | tr -d ,. | sort -u | grep -e _90 -e _12",
    "nvcc -w -c k.cu -o /dev/null -arch=sm_90a",
    "nvcc -w -c k.cu -o /dev/null -arch=sm_75 -std=c++20",
    "nvcc -w -c k.cu -o /dev/null -arch=sm_75 --compress-mode=size",
    "nvcc -w -c k.cu -o /dev/null --options-file flags.rsp",
    "NVCC_APPEND_FLAGS=-arch=sm_120 nvcc -w -c k.cu -o /dev/null -arch=sm_75",
    "NVCC_PREPEND_FLAGS=-arch=sm_75 nvcc -w -c k.cu -o /dev/null -arch=sm_120",
    "nvcc -w -c guarded.cu -o /dev/null -arch=sm_75",
    "nvcc -w -arch=sm_75 -x cu -E /dev/null >/dev/null",
    "nvcc",
    "nvcc -h | grep -o -e -arch=all-major -e -arch=native | sort -u",
    "nvcc -h | sed -n '/gpu-architecture <arch>/,/gpu-code <code>/p' "
    "| grep -o \"'sm_8[0-9]'[,.]\" | tr -d ,. | sort -u",
    "nvcc --dryrun -arch=all-major -c k.cu 2>&1 | grep -o -e '-D__CUDA_ARCH__=[0-9]*' | sort -u",
    "echo 'is __CUDACC_VER_MAJOR__ __CUDA_ARCH__' | nvcc -w -arch=sm_80 -E -x cu - | grep '^is '",
    "nvcc -arch=sm_10 --version >/dev/null",
]


@each_toolkit
def test_a_build_gets_the_real_answers(version, tmp_path):
    script = "".join(
        f'{{ {question}; }} 2>/dev/null; echo "status $(( $? != 0 ))"\n' for question in QUESTIONS
    )
    files = {
        "ask.sh": script,
        "k.cu": "",
        "guarded.cu": "#if __CUDACC_VER_MAJOR__ < 12\n#error\n#endif\n",
        "flags.rsp": "-gencode\narch=compute_70,code=sm_70\n",
    }
    project = write(tmp_path / "project", files)
    whole_version = re.search(r"V([\d.]+)", run(nvcc(version), "--version").stdout)[1]
    assert whole_version in TABLE["releases"].values()
    trace(
        project, "--write", tmp_path, cuda=whole_version, command=f"sh ask.sh >{tmp_path}/ours; nvcc -c k.cu"
    )
    real = run("sh", "-c", f'nvcc() {{ {nvcc(version)} "$@"; }}; . ./ask.sh', cwd=project).stdout
    assert (tmp_path / "ours").read_text() == real


@pytest.mark.parametrize(
    ("cuda", "whole"), [("12.8", "12.8.93"), ("12.8.0", "12.8.61"), ("11.4", "11.4.152")]
)
def test_a_release_has_its_nvccs_whole_version(tmp_path, cuda, whole):
    write(tmp_path, {"k.cu": ""})
    report = trace(tmp_path, cuda=cuda, command=f"nvcc -V | grep -q V{whole} && nvcc -c k.cu")
    assert report["builds"][0]["nvcc"] == whole


@pytest.mark.parametrize("version", ["11.8", "12.8", "13.0"])
def test_a_whole_trace_equals_a_real_configure(version, tmp_path):
    project = shutil.copytree(ROOT / "examples/handwritten", tmp_path / "project")
    with (project / "CMakeLists.txt").open("a") as lists:
        lists.write(
            """
            find_package(CUDAToolkit REQUIRED)
            include(CheckCompilerFlag)
            check_compiler_flag(CUDA -arch=sm_120 has_blackwell)
            if(has_blackwell AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER 12.8)
              build_for(src/new.cu 120a)
            endif()
            add_library(plain src/plain.cu)
            target_link_libraries(plain PRIVATE CUDA::cudart_static)
            """
        )
    write(project, {"src/new.cu": "", "src/plain.cu": ""})
    variables = {"CUDACXX": nvcc(version), "CUDAARCHS": "80-real;90", "CMAKE_EXPORT_COMPILE_COMMANDS": "ON"}
    run("cmake", "-S", project, "-B", tmp_path / "real", env=variables)
    real = cuarch_json("audit", tmp_path / "real/compile_commands.json", status=None)
    ours = trace(project, "--archs", "8.0 9.0+PTX", cuda=version, status=None)
    assert targets(ours) == {path.removeprefix("project/"): found for path, found in targets(real).items()}
    assert ("src/new.cu" in targets(ours)) == (version != "11.8")
