"""examples/scaled_mm with real toolkits and no GPU: plan, binary and dispatch must agree."""

import re

import pytest
from scaled_mm_support import EXAMPLE, VARIANTS, library, operator_tests, program, wheel
from support import codes, cuarch, cuarch_json, run, toolkit
from torch_support import torch_python

MANIFEST = ("-m", EXAMPLE / "cuarch.toml")
IN_CI = ("cu118", "cu128")
EACH_VARIANT = [pytest.param(name, marks=() if name in IN_CI else pytest.mark.slow) for name in VARIANTS]
CHAINS = {"int8": ("scaled_mm_c3x", "scaled_mm_c2x"), "fp8": ("scaled_mm_c3x", "scaled_mm_c2x_fp8")}


def kernels(variant):
    return cuarch_json("plan", *MANIFEST, "--variant", variant)["kernels"]


def test_the_lock_file_is_current_and_every_gap_is_accounted_for():
    assert codes(cuarch_json("check", *MANIFEST)) == []


def test_the_build_files_and_the_host_code_name_no_arch():
    for path in [*EXAMPLE.glob("**/CMakeLists.txt"), *EXAMPLE.glob("src/*.cpp"), EXAMPLE / "pyproject.toml"]:
        code = re.sub(r"(# |//).*", "", path.read_text())
        assert not re.search(r"gencode|sm_\d|compute_\d|ARCH_LIST|ARCHITECTURES|CUDA\w*_VERSION", code), path


def test_cuda_11_8_leaves_hopper_to_the_fallback_and_has_no_fp8():
    planned = kernels("cu118")
    assert planned["scaled_mm_c2x"]["gpus"]["9.0"]["loads"] == "sm_90"
    assert planned["scaled_mm_c3x"]["reason"] == planned["scaled_mm_c2x_fp8"]["reason"] == "toolkit-too-old"


@pytest.mark.parametrize("variant", VARIANTS)
def test_blackwell_gets_the_ptx_of_the_fallback(variant):
    gpus = kernels(variant)["scaled_mm_c2x"]["gpus"]
    assert gpus["10.0"]["loads"] == gpus["12.0"]["loads"] == "compute_90"


@pytest.mark.parametrize("variant", EACH_VARIANT)
def test_a_variant_holds_exactly_its_plan(variant):
    audit = cuarch_json("audit", library(variant), *MANIFEST, "--variant", variant, "--stubs")
    assert not {"missing-group", "unplanned-target", "stub-kernel"} & set(codes(audit))
    planned = [target for group in kernels(variant).values() for target in group["targets"]]
    assert audit["targets"] == {target: planned.count(target) for target in planned}


@pytest.mark.parametrize("variant", EACH_VARIANT)
@pytest.mark.parametrize("input_type", CHAINS)
def test_dispatch_takes_the_first_group_that_serves_a_gpu(variant, input_type):
    planned = kernels(variant)
    for gpu in planned["scaled_mm_c2x"]["gpus"]:
        loads = {group: planned[group]["gpus"][gpu]["loads"] for group in CHAINS[input_type]}
        serving = [f"{gpu}: {group} as {target}\n" for group, target in loads.items() if target]
        chosen = program(variant, "choose", input_type, gpu, status=0 if serving else 1)
        assert chosen.stdout == "".join(serving[:1])


def test_a_gpu_without_a_kernel_is_told_the_reasons_of_the_plan():
    assert program("cu118", "choose", "fp8", "9.0", status=1).stderr == (
        "error: scaled_mm: this build has no fp8 kernel for GPU 9.0\n"
        "  `scaled_mm_c3x` is not built for 9.0 (H100): it needs CUDA 12.0, and this toolkit is 11.8\n"
        "  `scaled_mm_c2x_fp8` is not built for 9.0 (H100): it needs CUDA 12.4, and this toolkit is 11.8\n"
    )


def test_unsupported_problems_are_refused():
    assert program("cu118", "refusals").stdout == "17 problems refused\n"


def test_the_test_program_skips_without_a_gpu():
    done = program("cu118", "compare", "int8", env={"CUDA_VISIBLE_DEVICES": "-1"}, status=77)
    assert done.stdout.startswith("skipped: scaled_mm: no usable GPU")


def test_one_variant_does_not_pass_for_another():
    audit = cuarch_json("audit", library("cu118"), *MANIFEST, "--variant", "cu128", status=1)
    assert "missing-group" in codes(audit, "error")


def machine_code(name, *options):
    tools = toolkit("cuobjdump") / "bin"
    env = {"NVDISASM_PATH": tools}
    return run(tools / "cuobjdump", "-sass", *options, library(name), env=env).stdout


@pytest.mark.parametrize("variant", EACH_VARIANT[1:])
def test_c3x_is_made_of_tma_and_wgmma_that_overlap(variant):
    functions = machine_code(variant, "-arch", "sm_90a").split("Function :")[1:]
    assert functions
    for code in functions:
        assert "UTMALDG" in code and "UTMASTG" in code and re.search(r"\b[IQ]GMMA", code)
        assert "WARPGROUP.DEPBAR.LE gsb0, 0x1" in code  # where ptxas gives up on that, every wait is for 0x0


@pytest.mark.slow
def test_the_fallback_is_the_same_code_for_9_0_and_9_0a():
    plain, specific = (re.findall(r"/\*.*\*/", machine_code(name)) for name in ("c2x-sm90", "c2x-sm90a"))
    assert len(plain) > 1000
    assert plain == specific


@pytest.mark.slow
@pytest.mark.parametrize(("variant", "torch"), [("cu126", "2.7"), ("cu130", "2.11")])
def test_the_wheel_holds_its_plan_and_registers_the_operator(variant, torch, tmp_path):
    python = torch_python(torch)
    cuarch("audit", wheel(variant, python, tmp_path), *MANIFEST, "--variant", variant, "--gpu", "H100")
    assert "Ran 2 tests" in operator_tests(python, tmp_path, "WithoutGpu")

    (tmp_path / "site/scaled_mm/_build.py").write_text('TORCH_VERSION = "2.1.0"\n')
    failed = run(python, "-c", "import scaled_mm", env={"PYTHONPATH": tmp_path / "site"}, status=1)
    assert "scaled_mm was built for PyTorch 2.1.0" in failed.stderr
