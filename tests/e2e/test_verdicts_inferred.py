"""The verdict on a package that has no manifest. bench/verdicts.py scores the same rule on real ones."""

import pytest
from artifacts import elf, fatbin, ptx_container, zip_of
from made_up_builds import flags_of, source, sources
from real_builds import answers, compile_kernel, link
from support import codes, cuarch, cuarch_json, nvcc, run, write

WIDE = "70 80 90 100"


@pytest.fixture(params=["wheel", "folder"])
def audit(request, tmp_path):
    """Audits {path: content}. An archive streams past, and a folder's files are mapped."""

    def run(files, *args, status=0):
        if request.param == "wheel":
            (tmp_path / "pkg").write_bytes(zip_of(files))
        for name, content in files.items() if request.param == "folder" else ():
            (tmp_path / "pkg" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "pkg" / name).write_bytes(content)
        return cuarch_json("audit", "pkg", *args, cwd=tmp_path, status=status)

    return run


def test_kernels_for_other_gpus_are_no_cause_for_a_warning(audit):
    files = {"_C.so": elf(*sources("g", 8, WIDE)), "_fa3.so": elf(*[source("flash", "80 90a")] * 40)}
    report = audit(files, "--gpu", "V100,B200", "--strict")
    assert answers(report) == {"7.0": ("yes", "525.60.13"), "10.0": ("yes", "570")}
    assert (report["gpus"]["7.0"]["status"], report["verdicts"]["7.0"]["basis"]) == ("partial", "inferred")
    assert codes(report) == []


def test_a_library_that_is_linked_in_does_not_make_it_run(audit):
    files = {"libmain.so": elf(*sources("g", 12, "90"), *sources("m", 8, "50 60 70 80 90"))}
    report = audit(files, "--gpu", "GTX 1080", status=1)
    assert (answers(report), codes(report)) == ({"6.1": ("no", None)}, ["no-kernel-image"])


def test_nor_does_one_that_outnumbers_the_packages_own_kernels(audit):
    own = [ptx_container(80, body=f".entry _ZN4mesh2k{index}Ev()\n{{\nret;\n}}\n") for index in range(5)]
    files = {"libmain.so": elf(*own, *sources("b", 30, "60 70 80 90")), "mesh-1.0.dist-info/METADATA": b""}
    assert answers(audit(files, "--gpu", "7.0", status=1)) == {"7.0": ("no", None)}
    assert answers(audit(files, "--gpu", "8.0"))["8.0"][0] == "yes"


def test_ptx_sets_no_floor_where_another_container_fills_its_hole(audit):
    by_gpu = [source("gemms", "50 c50 90 100"), source("gemms", "80")]
    files = {"libsparse.so": elf(*sources("g", 3, WIDE), *by_gpu * 20)}
    assert answers(audit(files, "--gpu", "A100", "--driver", "535")) == {"8.0": ("yes", "525.60.13")}


def test_a_generation_after_all_the_tuned_kernels_has_a_gap(audit):
    general = sources("g", 8, "50 60 70 c70")
    report = audit(
        {"_C.so": elf(*general, *sources("p", 3, "60"), *sources("v", 3, "70"))}, "--gpu", "7.5,8.0"
    )
    assert [value["missing"] for value in report["verdicts"].values()] == [[], ["tuned kernels of _C"]]
    few = audit({"_C.so": elf(*general, source("pascl", "60"), source("volta", "70"))}, "--gpu", "8.0")
    assert answers(few)["8.0"][0] == "yes"


def test_stray_ptx_does_not_make_it_run(audit):
    files = {"_C.so": elf(*sources("g", 8, "70 80 90"), *[source("strap", "80 c90")] * 30)}
    assert answers(audit(files, "--gpu", "12.0", status=1)) == {"12.0": ("no", None)}


def test_a_general_module_that_is_missing_is_a_gap(audit):
    files = {"libmain.so": elf(*sources("g", 12, WIDE)), "liblinalg.so": elf(*sources("m", 4, "80 90 100"))}
    report = audit(files, "--gpu", "T4")
    assert (report["verdicts"]["7.5"]["verdict"], report["verdicts"]["7.5"]["missing"]) == (
        "gap",
        ["liblinalg.so"],
    )
    assert codes(report, "warning") == ["partial-coverage"]
    assert codes(audit(files, "--gpu", "T4", "--strict", status=1)) == ["partial-coverage"]


def test_general_code_that_stops_short_of_a_newer_gpu_is_a_gap(audit):
    files = {"_C.so": elf(*sources("g", 20, WIDE), source("quant", "70 80 90"), source("newer", "80 90 100"))}
    verdicts = audit(files, "--gpu", "7.0,10.0")["verdicts"]
    assert (verdicts["10.0"]["verdict"], verdicts["10.0"]["missing"]) == ("gap", ["quant"])
    assert verdicts["7.0"]["verdict"] == "yes"


def test_a_kernel_that_names_its_gpu_is_not_general(audit):
    files = {"_C.so": elf(*sources("g", 20, WIDE), source("kSm80", "70 80 90"))}
    assert answers(audit(files, "--gpu", "10.0"))["10.0"][0] == "yes"


def test_a_file_that_was_built_before_the_gpu_is_a_gap(audit):
    files = {"_C.so": elf(*sources("g", 20, WIDE)), "_old.so": elf(source("older", "80"))}
    assert audit(files, "--gpu", "H100")["verdicts"]["9.0"]["missing"] == ["_old.so"]


def test_a_gap_is_an_error_where_the_driver_is_its_cause(audit):
    files = {"_C.so": elf(*sources("g", 8, WIDE)), "_fa2.so": elf(source("flash", "80 c80"))}
    report = audit(files, "--gpu", "H100", "--driver", "12.4", status=1)
    assert (answers(report), codes(report)) == ({"9.0": ("gap", "570.26")}, ["ptx-too-new"])
    assert report["verdicts"]["9.0"]["missing"] == ["_fa2.so"]
    assert answers(audit(files, "--gpu", "A100", "--driver", "12.4")) == {"8.0": ("yes", "525.60.13")}


def test_one_slight_kernel_does_not_raise_the_lowest_driver(audit):
    files = {"libblas.so": elf(*sources("g", 20, WIDE), source("nopes", "c52"))}
    assert answers(audit(files, "--gpu", "T4", "--driver", "535.104.05")) == {"7.5": ("yes", "525.60.13")}


def test_data_sections_and_lto_decide_nothing_beside_kernels(audit):
    files = {"warp.so": elf(*sources("g", 3, WIDE), sections={".data": fatbin("cu128-lto_90") * 2})}
    assert codes(audit(files, "--gpu", "A100", "--strict")) == []


@pytest.mark.parametrize(("copies", "answer"), [(2, "no"), (4, "unknown")])
def test_a_gpu_that_is_served_mostly_from_data_is_unknown(audit, copies, answer):
    files = {"sparse.so": elf(*sources("g", 3, "80"), sections={".rodata": fatbin("cu128-sm_90") * copies})}
    report = audit(files, "--gpu", "T4,A100,H100", status=1)
    assert [verdict for verdict, _ in answers(report).values()] == ["no", "yes", answer]


def test_nvidias_libraries_do_not_decide_for_the_package_that_ships_them(audit):
    blas = elf(*sources("b", 30, WIDE), soname="libcublas.so.12")
    files = {"pkg/_C.so": elf(source("mines", "90")), "pkg.libs/libcublas-1a2b3c4d.so.12": blas}
    assert answers(audit(files, "--gpu", "A100", status=1)) == {"8.0": ("no", None)}


def test_a_package_that_compiles_at_run_time_is_unknown(audit):
    cupti = elf(sections={".rodata": source("trace", WIDE)})
    newer = elf(sections={".rodata": fatbin("cu130-sm_90")})
    files = {"jit/libcupti.so.12": cupti, "jit/new/libcupti.so.13": newer, "jit-1.0.dist-info/METADATA": b""}
    report = audit(files, "--gpu", "H100", "--driver", "12.8")
    assert (answers(report), codes(report)) == ({"9.0": ("unknown", None)}, ["not-verified"])
    assert "compiled at run time" in report["verdicts"]["9.0"]["reason"]


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("libops_cuda128.so", "libops_cuda130.so"),
        ("cu12/ops.so", "cu13/ops.so"),
        ("libops.so.12", "libops.so.13.0"),
    ],
)
def test_of_alternatives_one_that_runs_is_enough(audit, older, newer):
    files = {older: elf(fatbin("cu128-sm_90")), newer: elf(fatbin("cu130-sm_90"))}
    assert answers(audit(files, "--gpu", "H100", "--driver", "570.86.10")) == {"9.0": ("yes", "525.60.13")}
    assert answers(audit(files, "--gpu", "H100", "--driver", "470.82.01", status=1))["9.0"][0] == "no"


def test_the_verdict_does_not_depend_on_how_deep_it_is_read(audit):
    files = {"libmain.so": elf(*sources("g", 9, WIDE), *[source("flash", "80 90 100")] * 30)}
    assert audit(files)["verdicts"] == audit(files, "--kernels")["verdicts"]


def test_one_stray_real_container_does_not_make_it_run(tmp_path):
    kernels = [compile_kernel(tmp_path, f"k{index}", "12.8", "sm_80") for index in range(2)]
    library = link(tmp_path / "libk.so", compile_kernel(tmp_path, "stray", "12.8"), *kernels)
    assert "no-kernel-image" in codes(cuarch_json("audit", library, "--gpu", "GTX 1080", status=1))
    assert "doesn't run" in cuarch("audit", library, "--gpu", "GTX 1080", status=1).stdout
    cuarch("audit", library, "--gpu", "A100")


def test_a_renamed_target_does_not_take_a_removed_kernel_with_it(tmp_path):
    core = sources("g", 4, WIDE)
    (tmp_path / "old.so").write_bytes(elf(*core, source("scale", "100 103a"), source("magma", "80 90 100")))
    (tmp_path / "new.so").write_bytes(elf(*core, source("scale", "100")))
    lost, removed = cuarch_json("diff", "old.so", "new.so", cwd=tmp_path)["findings"]
    assert (lost["severity"], lost["group"], removed["code"]) == ("warning", "scale", "kernels-removed")


@pytest.mark.parametrize(
    ("kernel", "verdict"),
    [
        *((name, "gap") for name in ("update_voltage", "texturing_pass", "prism18_volume")),
        *((name, "yes") for name in ("volta_sgemm", "fmhaSm80Kernel", "gemm_SM_80")),
    ],
)
def test_only_a_whole_word_names_a_gpu(kernel, verdict, tmp_path):
    write(tmp_path, {"k.cu": f"__global__ void {kernel}(int* p) {{ *p = 1; }}"})
    run(nvcc("12.8"), "-w", "-fatbin", *flags_of("70 80").split(), "k.cu", cwd=tmp_path)
    named = (tmp_path / "k.fatbin").read_bytes()
    (tmp_path / "_C.so").write_bytes(elf(*sources("g", 3, "70 80 90"), named))
    assert verdicts_of(cuarch_json("audit", "_C.so", "--gpu", "H100", cwd=tmp_path)) == verdict


def verdicts_of(report):
    return " ".join(verdict for verdict, _ in answers(report).values())


def test_a_file_with_only_a_code_is_missed_by_no_other_gpu(audit):
    files = {"_C.so": elf(*sources("g", 2, "80 86")), "_fa3.so": elf(source("flash", "90a"))}
    assert codes(audit(files, "--gpu", "A100", "--strict")) == []
    assert verdicts_of(audit(files, "--gpu", "H100", status=1)) == "no"


@pytest.mark.parametrize(
    ("names", "verdicts"),
    [
        (("ops_80.so", "ops_90a.so", "ops_100a.so"), "no yes yes yes"),
        (("ampere/ops.so", "hopper/ops.so", "blackwell/ops.so"), "no yes yes yes"),
        (("marlin_sm80.so", "flash_h100.so", "fp4_sm100a.so"), "no yes yes yes"),
        (("_C.so", "_C_cutlass_90a.so", "_C_cutlass_100a.so"), "no yes gap gap"),  # as torchao 0.13.0
    ],
)
def test_a_package_with_a_library_for_each_gpu_runs_on_each(audit, names, verdicts):
    contents = [sources("a", 5, "80"), sources("b", 2, "90a"), sources("c", 1, "100a")]
    files = {name: elf(*containers) for name, containers in zip(names, contents, strict=True)}
    assert verdicts_of(audit(files, "--gpu", "T4,A100,H100,B200", status=1)) == verdicts


def test_ptx_alone_is_told_beside_a_container_for_an_older_gpu(audit):
    files = {"liba.so": elf(*sources("g", 3, "60 70 75 c75"), source("volta", "70"))}
    assert codes(audit(files, "--gpu", "A100")) == ["ptx-only"]


ATTENTION = """#include <cstdio>
#define FROM(name, arch) __global__ void name(float* p) { \\
  if (ARCH >= arch) p[threadIdx.x] *= 3; else printf("built for %d\\n", ARCH); }
#ifdef __CUDA_ARCH__
#define ARCH __CUDA_ARCH__
#else
#define ARCH 0
#endif
FROM(attention_sm50, 500) FROM(attention_sm80, 800) FROM(norm, 0) FROM(rope, 0)
"""


def test_stubs_in_ptx_that_is_older_than_the_cubins_are_found_unasked(tmp_path):
    """As in xformers 0.0.20, which is built for `5.0+PTX 8.0`."""
    write(tmp_path, {"a.cu": ATTENTION})
    run(
        nvcc("12.8"),
        "-w",
        "-shared",
        "-Xcompiler=-fPIC",
        *flags_of("50 c50 80").split(),
        "a.cu",
        "-o",
        "_C.so",
        cwd=tmp_path,
    )
    report = cuarch_json("audit", "_C.so", "--gpu", "5.0,A100,H100", cwd=tmp_path, status=1)
    assert verdicts_of(report) == "yes yes no"
    assert codes(report) == ["stub-kernel"] and "`attention_sm80`" in report["findings"][0]["message"]
    (tmp_path / "wheels").mkdir()
    (tmp_path / "wheels/a.whl").write_bytes(zip_of({"a/_C.so": (tmp_path / "_C.so").read_bytes()}))
    assert verdicts_of(cuarch_json("audit", "wheels", "--gpu", "H100", cwd=tmp_path, status=1)) == "no"
