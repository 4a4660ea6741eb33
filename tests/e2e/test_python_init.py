import json
import random

import pytest
from support import codes, cuarch, cuarch_json, nvcc, run, write


def gencode(*targets):
    return " ".join(f"-gencode arch=compute_{target.split('_')[1]},code={target}" for target in targets)


def project(folder, flags_by_source):
    write(folder, dict.fromkeys(flags_by_source, ""))
    entries = [
        {
            "directory": str(folder / "build"),
            "file": f"../{source}",
            "command": f"ccache /no/such/cuda-12.9/bin/nvcc {flags} -c '../{source}' -o x.o",
        }
        for source, flags in flags_by_source.items()
    ]
    return write(folder, {"build/compile_commands.json": json.dumps(entries)})


def planned(folder, *flags, module=""):
    sources = cuarch_json("plan", "--sources", *(flags or ("--cuda", "12.9")), cwd=folder)["modules"][module]
    return {path.removeprefix(f"{folder}/"): set(one["targets"]) for path, one in sources["sources"].items()}


def test_the_commonest_targets_become_the_request(tmp_path):
    common = gencode("sm_80", "sm_90", "compute_90")
    project(tmp_path, {"src/a.cu": common, "src/b.cu": common, "hopper/gemm.cu": gencode("sm_90a")})
    assert "Wrote cuarch.toml from build/compile_commands.json" in cuarch("init", cwd=tmp_path).stdout
    text = (tmp_path / "cuarch.toml").read_text()
    assert 'archs = "8.0 9.0+PTX"\n\n[kernels.core]\nsources = ["src/*.cu"]\n' in text
    assert '[kernels.gemm]\narchs = "9.0a"\nsources = ["hopper/gemm.cu"]\n' in text
    assert '[variants.cu129]\ncuda = "12.9"' in text


@pytest.mark.parametrize(
    ("flags", "targets"),
    [
        ("-arch=sm_80", "sm_80 compute_80"),
        ("-arch sm_75 --gpu-architecture=sm_90a", "sm_90a compute_90 compute_90a"),
        ("-code=sm_80 -arch=compute_80", "sm_80"),
        ("-arch=compute_80", "compute_80"),
        ('"--generate-code=arch=compute_86,code=[compute_86,sm_86]"', "sm_86 compute_86"),
        (r"-gencode=arch=compute_86,code=\"sm_86,compute_86\" -Xptxas -arch=sm_50", "sm_86 compute_86"),
        ("-arch=all-major", "sm_50 sm_60 sm_70 sm_80 sm_90 sm_100 sm_120 compute_120"),
        ("--options-file flags.rsp", "sm_89"),
    ],
)
def test_every_spelling_of_a_target(tmp_path, flags, targets):
    write(project(tmp_path, {"a.cu": flags}), {"build/flags.rsp": gencode("sm_89")})
    assert codes(cuarch_json("init", cwd=tmp_path), "warning") == []
    assert planned(tmp_path) == {"a.cu": set(targets.split())}


@pytest.mark.parametrize("seed", range(40))
def test_any_sets_of_targets_come_back_exactly(tmp_path, seed):
    rng = random.Random(seed)
    archs = [
        "70",
        "75",
        "80",
        "86",
        "87",
        "89",
        "90",
        "90a",
        "100a",
        "100f",
        "101",
        "103",
        "120",
        "120a",
        "121f",
    ]
    pool = [f"{kind}_{arch}" for arch in archs for kind in ("sm", "compute")]
    sets = [set(rng.sample(pool, rng.randint(1, 9))) for _ in range(rng.randint(1, 5))]
    wanted = {f"d{rng.randrange(3)}/k{n}.cu": rng.choice(sets) for n in range(8)}
    project(tmp_path, {source: gencode(*sorted(targets)) for source, targets in wanted.items()})
    assert codes(cuarch_json("init", cwd=tmp_path), "warning") == []
    assert planned(tmp_path) == wanted


def test_a_source_without_a_target_is_pointed_out(tmp_path):
    project(tmp_path, {"a.cu": gencode("sm_80"), "forgotten.cu": "-O3"})
    (finding,) = [f for f in cuarch_json("init", cwd=tmp_path)["findings"] if f["severity"] == "warning"]
    assert finding["code"] == "source-without-target"
    assert "forgotten.cu" in finding["message"] and "5.2" in finding["message"]
    assert planned(tmp_path)["forgotten.cu"] == {"sm_80"}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-gencode arch=compute_80,code=sm_86", "compiled from compute_80"),
        ("-rdc=true -gencode arch=compute_80,code=lto_80", "linker"),
        ("-arch=native", "machine"),
        ("--options-file gone.rsp", "gone.rsp"),
    ],
)
def test_what_cannot_be_reproduced_has_its_cause(tmp_path, flags, cause):
    project(tmp_path, {"a.cu": gencode("sm_80"), "odd.cu": flags})
    (finding,) = [f for f in cuarch_json("init", cwd=tmp_path)["findings"] if f["severity"] == "warning"]
    assert "odd.cu" in finding["message"] and cause in finding["message"]
    assert planned(tmp_path)["a.cu"] == {"sm_80"}


@pytest.mark.parametrize("refused", ["sm_110", "sm_55"])
def test_a_build_that_its_toolkit_refuses_is_an_error(tmp_path, refused):
    project(tmp_path, {"a.cu": gencode("sm_80"), "odd.cu": gencode("sm_80", refused)})
    (finding,) = [
        f for f in cuarch_json("init", cwd=tmp_path, status=1)["findings"] if f["severity"] == "error"
    ]
    assert finding["message"] == f"CUDA 12.9 refuses {refused}, which `odd.cu` gets"
    assert planned(tmp_path) == {"a.cu": {"sm_80"}, "odd.cu": {"sm_80"}}


def test_clangs_targets_are_read_with_a_caveat(tmp_path):
    entry = {"directory": str(tmp_path), "file": "a.cu", "command": "clang++ --cuda-gpu-arch=sm_80 -c a.cu"}
    write(tmp_path, {"a.cu": "", "compile_commands.json": json.dumps([entry])})
    assert "clang compiled it" in cuarch("init", "--cuda", "12.9", cwd=tmp_path).stderr
    assert planned(tmp_path) == {"a.cu": {"sm_80"}}


def test_odd_file_names_stay_themselves(tmp_path):
    wanted = {"k[1].cu": "sm_80", "k1.cu": "sm_90", 'a "b" é/*.cu': "sm_75", 'a "b" é/c.cu': "sm_86"}
    project(tmp_path, {source: gencode(target) for source, target in wanted.items()})
    cuarch("init", cwd=tmp_path)
    assert planned(tmp_path) == {source: {target} for source, target in wanted.items()}


def test_the_targets_of_a_real_cmake_build_become_modules(tmp_path):
    lists = """cmake_minimum_required(VERSION 3.25)
        project(p LANGUAGES CUDA)
        add_library(old a.cu shared.cu)
        add_library(new shared.cu)
        set_property(TARGET old PROPERTY CUDA_ARCHITECTURES 70-real 75)
        set_property(TARGET new PROPERTY CUDA_ARCHITECTURES 90a-real)"""
    write(tmp_path, {"CMakeLists.txt": lists, "a.cu": "", "shared.cu": "", "unused.cu": ""})
    run("cmake", "-Bbuild", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", cwd=tmp_path, env={"CUDACXX": nvcc("12.8")})
    result = cuarch_json("init", cwd=tmp_path)
    assert result["cuda"] == "12.8"
    assert ["unused.cu" in finding["message"] for finding in result["findings"]] == [True]
    old = {"sm_70", "sm_75", "compute_75"}
    assert planned(tmp_path, "--cuda", "12.8", module="old") == {"a.cu": old, "shared.cu": old}
    assert planned(tmp_path, "--cuda", "12.8", module="new") == {"shared.cu": {"sm_90a"}}


def test_a_tree_without_a_build(tmp_path):
    write(tmp_path, dict.fromkeys(["src/a.cu", "src/b.cu", "top.cu", "third_party/x.cu", ".git/y.cu"], ""))
    result = cuarch_json("init", "--archs", "8.0", "--cuda", "12.9", cwd=tmp_path)
    assert "third_party" in result["findings"][0]["message"]
    assert planned(tmp_path) == {name: {"sm_80"} for name in ("src/a.cu", "src/b.cu", "top.cu")}


@pytest.mark.parametrize(
    ("name", "text"), [("cuarch.toml", "mine"), ("pyproject.toml", "[tool.cuarch.project]\narchs = '8.0'\n")]
)
def test_a_manifest_is_never_overwritten(tmp_path, name, text):
    write(tmp_path, {name: text, "a.cu": ""})
    assert f"{name} is there already" in cuarch("init", cwd=tmp_path, status=2).stderr
    assert "[kernels.core]" in cuarch("init", "--stdout", "--cuda", "12.8", cwd=tmp_path).stdout
    assert {path.name: path.read_text() for path in tmp_path.glob("*.toml")} == {name: text}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "no .cu file"),
        ({"compile_commands.json": "[{"}, "compile_commands.json"),
        ({"compile_commands.json": "{}"}, "JSON array"),
        ({"compile_commands.json": '[{"file": 3}]'}, "entry 1"),
        ({"compile_commands.json": '[{"file": "a.c", "command": "cc -c a.c"}]'}, "no CUDA source"),
        ({"build/compile_commands.json": "[]", "build-2/compile_commands.json": "[]"}, "several builds"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, files, cause):
    assert cause in cuarch("init", cwd=write(tmp_path, files), status=2).stderr
    assert not (tmp_path / "cuarch.toml").exists()


def test_a_family_of_names_becomes_a_pattern(tmp_path):
    wanted = {
        f"{kind}_k{n}.cu": target for kind, target in [("a", "sm_80"), ("b", "sm_90")] for n in range(4)
    }
    write(
        project(tmp_path, {source: gencode(target) for source, target in wanted.items()}), {"b_other.cu": ""}
    )
    text = cuarch("init", "--stdout", cwd=tmp_path).stdout
    assert 'sources = ["a_*.cu"]' in text
    assert 'sources = ["b_k0.cu", "b_k1.cu", "b_k2.cu", "b_k3.cu"]' in text


def test_without_a_build_the_list_is_called_a_guess(tmp_path):
    write(tmp_path, {"a.cu": ""})
    said = cuarch("init", "--stdout", "--cuda", "12.8", cwd=tmp_path).stderr
    assert "is a guess" in said and "cuarch trace" in said
    assert "guess" not in cuarch("init", "--stdout", "--cuda", "12.8", "--archs", "8.0", cwd=tmp_path).stderr


def test_a_build_that_was_not_read_is_mentioned(tmp_path):
    write(tmp_path, {"a.cu": "", "build/temp.linux/build.ninja": ""})
    assert "ninja -C build/temp.linux -t compdb" in cuarch("init", "--cuda", "12.8", cwd=tmp_path).stderr
