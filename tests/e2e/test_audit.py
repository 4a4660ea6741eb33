"""`cuarch audit`: verdicts and findings."""

import json

import pytest
from artifacts import FATBINS, container_of, dll, elf, fatbin, images, patched, ptx_container, zip_of
from support import codes, cuarch, cuarch_json

H100 = json.loads((FATBINS / "h100-loads.json").read_text())
[LOADS] = [rows for key, rows in H100.items() if isinstance(rows, list) and key != "kernels"]
FAILURES = {
    "CUDA_ERROR_NO_BINARY_FOR_GPU": ["no-kernel-image"],
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": ["ptx-too-new"],
    "CUDA_SUCCESS": [],
}
SM90, SM80_89 = fatbin("cu128-sm_90"), fatbin("cu128-sm_80+sm_89")


@pytest.fixture
def audit(tmp_path):
    def run(content, *args, name="libdemo.so", status=0):
        (tmp_path / name).write_bytes(content)
        return cuarch_json("audit", name, *args, cwd=tmp_path, status=status)

    return run


def message(document, code):
    [text] = [f["message"] for f in document["findings"] if f["code"] == code]
    return text


@pytest.mark.parametrize("case", LOADS, ids=lambda case: case["file"])
def test_runs_exactly_where_the_h100_did(case):
    ran = case["result"] == "CUDA_SUCCESS"
    gate = ["--gpu", H100["gpu"], "--driver", H100["driver"]]
    report = cuarch_json("audit", FATBINS / case["file"], *gate, status=0 if ran else 1)
    assert codes(report, "error") == FAILURES[case["result"]]
    assert (report["gpus"]["9.0"]["status"] in ("cubin", "ptx")) == ran
    if ran:
        assert report["gpus"]["9.0"]["loads"] == [case["loads"]]


@pytest.mark.parametrize("case", H100["kernels"], ids=lambda case: f"{case['file']}:{case['kernel']}")
def test_kernels_do_what_they_did_on_the_h100(case):
    is_hollow = case["file"] == "cu128-hollow-sm_90.fatbin"  # two of its three kernels are stubs
    flags = ["--gpu", "H100", "--stubs", "--filter", case["kernel"]]
    report = cuarch_json("audit", FATBINS / case["file"], *flags, status=int(is_hollow))
    [kernel] = report["templates"][0]["kernels"]
    is_found = case["result"] != "CUDA_ERROR_NOT_FOUND"
    assert (kernel["cubin"] == ["9.0"]) == is_found
    assert ("partial-coverage" in codes(report)) != is_found
    assert (kernel["stub"] == ["9.0"]) == is_hollow


def test_stubs_are_named_by_target_and_small_kernels_are_not(audit):
    report = audit(fatbin("cu128-hollow-sm_80+sm_90a+sm_100"), "--stubs", "--strict", status=1)
    assert (report["stub_images"], report["kernel_images"]) == (4, 9)
    assert "2 in sm_80 and 2 in sm_100" in message(report, "stub-kernel")
    assert "probe" not in message(report, "stub-kernel")
    assert codes(audit(ptx_container(), "--stubs")) == ["stub-kernel"]
    report = audit(ptx_container(), "--stubs", "--gpu", "9.0", status=1)
    assert (codes(report, "error"), report["verdicts"]["9.0"]["verdict"]) == (["stub-kernel"], "no")


@pytest.mark.parametrize(
    ("sample", "floor", "cause", "too_old", "code"),
    [
        ("cu118-sm_90", "520", "gpu", "470.82.01", "driver-too-old"),
        ("cu128-sm_90", "525.60.13", "cuda-major", "11.8", "driver-too-old"),
        ("cu130-sm_90", "580", "cuda-major", "575.57.08", "driver-too-old"),
        ("cu128-sm_90+compute_90-balance", "550.54.14", "compression", "535.104.05", "compression-too-new"),
        ("cu128-compute_90a", "570.26", "ptx", "12.6", "ptx-too-new"),
    ],
)
def test_the_driver_floors(audit, sample, floor, cause, too_old, code):
    verdict = audit(fatbin(sample), "--gpu", "9.0", "--driver", floor)["gpus"]["9.0"]
    assert (verdict["min_driver"], verdict["min_driver_cause"]) == (floor, cause)
    assert codes(audit(fatbin(sample), "--gpu", "9.0", "--driver", too_old, status=1)) == [code]
    assert code in codes(audit(fatbin(sample), "--driver", too_old, status=1), "error")


def test_needed_libraries_set_a_floor_and_windows_has_its_own(audit):
    report = audit(elf(fatbin("cu118-sm_90"), needed=["libc.so.6", "libcufft.so.12"]))
    assert (report["cuda_libraries"], report["gpus"]["9.0"]["min_driver"]) == (["libcufft.so.12"], "580")
    report = audit(dll(SM90, needed=["KERNEL32.dll", "cudart64_12.dll"]), name="demo.pyd")
    assert (report["cuda_libraries"], report["gpus"]["9.0"]["min_driver"]) == (["cudart64_12.dll"], "528.33")


def test_ptx_newer_than_the_facts_is_never_said_to_run(audit):
    assert codes(audit(ptx_container(isa="99.0"), "--gpu", "9.0", "--driver", "580", status=1)) == [
        "ptx-too-new"
    ]
    report = audit(ptx_container(isa="99.0"), "--gpu", "9.0", "--driver", "1900", status=1)
    assert report["gpus"]["9.0"]["status"] == "unknown"


def test_container_counts_are_detail_beside_the_verdict(audit):
    report = audit(elf(SM90, SM80_89), "--gpu", "H100", "--strict")
    assert list(report["gpus"]) == list(report["verdicts"]) == ["9.0"]
    assert report["gpus"]["9.0"]["containers"] == {"cubin": 1, "ptx": 0, "driver_too_old": 0, "none": 1}
    assert (report["gpus"]["9.0"]["status"], report["verdicts"]["9.0"]["verdict"]) == ("partial", "yes")


def test_a_container_without_kernel_or_variable_is_never_missed(audit):
    tags = ".global .align 1 .b8 _ZN9_INTERNAL4cuda3std5beginE[1];\n"
    empty = [ptx_container(100, body=""), ptx_container(80, "9.2", body=tags)]
    assert codes(audit(elf(SM90, *empty), "--gpu", "9.0", "--driver", "535", "--strict")) == []
    variable = ptx_container(100, body=".global .align 4 .u32 counter;\n")
    assert audit(elf(SM90, variable), "--gpu", "9.0")["gpus"]["9.0"]["status"] == "partial"
    assert codes(audit(elf(variable), "--gpu", "9.0", status=1)) == ["no-kernel-image"]
    assert codes(audit(elf(*empty), "--gpu", "9.0", status=1)) == ["no-device-code"]


def test_no_device_code_fails_only_a_gate(audit):
    assert codes(audit(elf()), "warning") == ["no-device-code"]
    assert codes(audit(elf(), "--gpu", "9.0", status=1), "error") == ["no-device-code"]


def test_a_library_picks_among_its_data_containers_itself(audit):
    chance = fatbin("cu128-sm_90")[:40]
    library = elf(sections={".rodata": b"abc" + SM80_89 + chance + bytes(99) + SM90})
    report = audit(library, "--gpu", "9.0", "--gpu", "8.0", "--strict")
    assert report["targets"] == report["data_targets"] == {"sm_80": 1, "sm_89": 1, "sm_90": 1}
    assert codes(audit(library, "--gpu", "10.0", status=1)) == ["no-kernel-image"]


def test_old_ptx_in_a_new_library_needs_the_new_major_version(audit):
    library = elf(sections={".rodata": fatbin("cu130-sm_90") + ptx_container(75, "7.0")})
    assert codes(audit(library, "--gpu", "9.0", "--driver", "570", status=1)) == ["driver-too-old"]


def test_link_inputs_count_in_an_object_and_not_in_a_library(audit):
    inputs = {"__nv_relfatbin": fatbin("cu130-sm_90-rdc")}
    report = audit(elf(SM80_89, sections=inputs), "--gpu", "9.0", status=1)
    assert (report["link_inputs"], list(report["targets"])) == ({"sm_90": 1}, ["sm_80", "sm_89"])
    assert codes(audit(elf(sections=inputs, kind=1), "--gpu", "9.0", name="a.o")) == []


@pytest.mark.parametrize(("offset", "layout", "value"), [(0, "<H", 0x80), (0x28, "<Q", 0x1011)])
def test_unknown_kinds_and_compressions_are_unread(audit, offset, layout, value):
    [(header, payload)] = images(SM90)
    odd = container_of([(patched(header, offset, layout, value), payload)])
    report = audit(odd, "--gpu", "9.0", status=1)
    assert "unread-code" in codes(report)
    assert report["gpus"]["9.0"]["status"] == "unknown"


def test_cuda_majors_must_agree_with_each_other_and_the_label(audit):
    def wheel(version, *majors):
        files = {
            f"demo/lib{n}.so": elf(SM90, needed=[f"libcudart.so.{major}"]) for n, major in enumerate(majors)
        }
        return zip_of(files | {f"demo-{version}.dist-info/METADATA": b""})

    mixed = audit(elf(SM90, needed=["libcudart.so.12", "libcublas.so.11"]), status=1)
    assert codes(mixed) == ["cuda-major-mismatch"]
    assert codes(audit(wheel("1", 11, 12), name="a.whl"), "warning") == ["cuda-major-mismatch"]
    assert codes(audit(wheel("1+cu128", 12, 12), name="a.whl")) == []
    assert "`+cu118`" in message(audit(wheel("1+cu118", 12), name="a.whl", status=1), "cuda-major-mismatch")
    assert codes(audit(wheel("1", 12), name="demo-1+cu130-py3-none-any.whl", status=1)) == [
        "cuda-major-mismatch"
    ]


def test_a_vendored_driver(audit):
    files = {
        "demo/_C.so": elf(SM90),
        "demo.libs/libcuda-1a2b3c4d.so.535.1": elf(soname="libcuda-1a2b3c4d.so.1"),
    }
    assert codes(audit(zip_of(files), name="a.whl", status=1)) == ["vendored-driver"]


def test_an_undefined_symbol_that_can_be_no_one_elses(audit):
    own = ["_Z20cutlass_moe_mm_sm100RN2at6TensorE", "_ZN4demo4gemmEv"]
    foreign = ["_ZN2at5emptyEv", "_Z16THPVariable_Wrapv", "_Znwm", "cudaMalloc"]
    defined = ["_ZN4demo3addEv", "_ZN2at6native3addEv"]
    module = elf(SM90, needed=["libtorch_cpu.so", "libc.so.6"], defined=defined, undefined=own + foreign)
    report = audit(zip_of({"pkg/_C.so": module}), name="a.whl", status=1)
    assert "uses `cutlass_moe_mm_sm100` and `demo::gemm`, which" in message(report, "missing-symbol")
    assert codes(audit(zip_of({"pkg/_C.so": module, "pkg/libx.so": elf(defined=own)}), name="a.whl")) == []
    assert codes(audit(elf(SM90, needed=["libelsewhere.so"], defined=defined, undefined=own))) == []


def test_size_limits(audit, tmp_path):
    assert codes(audit(elf(SM90), "--max-size", "1 MB")) == []
    assert codes(audit(elf(SM90), "--max-size", "2KiB", status=1)) == ["binary-too-large"]
    library = elf(SM90, sections={".bss": b""})
    bss = len(library) - 2 * 64
    huge = patched(patched(library, bss + 4, "<I", 8), bss + 32, "<Q", 2_000_000_000)
    assert codes(audit(huge), "warning") == ["binary-too-large"]


def test_the_table(tmp_path):
    (tmp_path / "libdemo.so").write_bytes(
        elf(fatbin("cu128-two-sm_90+compute_80"), needed=["libcudart.so.12"])
    )
    done = cuarch("audit", "libdemo.so", "--gpu", "T4,A100,H100", cwd=tmp_path, status=1)
    assert done.stdout.splitlines()[2:] == [
        "GPU  Such as  Verdict      Lowest driver",
        "7.5  T4       doesn't run",
        "8.0  A100     runs         570.26 (to compile CUDA 12.8 code)",
        "9.0  H100     runs         525.60.13 (CUDA 12)",
        "",
        'The verdicts are inferred: "runs" means that the general code loads.',
        "",
        "4.0 kB, with 3.4 kB of GPU code, built with CUDA 12.8.",
        "",
        "Pieces of code on  Ready  Driver compiles  For other GPUs",
        "7.5                                                     1",
        "8.0                                     1",
        "9.0                    1",
        "",
        "- Targets: compute_80, sm_90",
        "- CUDA libraries needed: libcudart.so.12",
    ]


@pytest.mark.parametrize("command", ["audit", "size", "diff"])
def test_pages_are_whole_and_names_stay_text(tmp_path, command):
    (tmp_path / "a.whl").write_bytes(zip_of({'<script>"|.so': elf(SM90), "b.so": elf(SM80_89)}))
    args = [command, *["a.whl"] * (2 if command == "diff" else 1), "--format"]
    page = cuarch(*args, "html", cwd=tmp_path).stdout
    assert 'class="treemap"' in page
    assert "<h2>Coverage</h2>" in page
    assert "&lt;script&gt;" in page
    assert not any(word in page for word in ("<script", "src=", "href="))
    assert "<script" not in cuarch(*args, "markdown", cwd=tmp_path).stdout


def test_long_file_names_stay_apart_and_keep_whole_characters(tmp_path):
    for middle in ("hdim64", "hdim96", "hdim128"):
        (tmp_path / f"lib{'é' * 40}_{middle}_{'ü' * 40}.so").write_bytes(elf(fatbin("cu128-sm_90")))
    table = cuarch("audit", tmp_path).stdout.partition("\nFile ")[2]
    assert all(middle in table for middle in ("hdim64", "hdim96", "hdim128"))
    assert "..." in table and "\ufffd" not in table
