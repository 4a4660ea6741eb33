"""An environment gets one row for each package, from `audit` and from `doctor` alike."""

import json

import pytest
from artifacts import elf, fatbin, tar_of, zip_of
from container_images import docker_files, hard_link, layer_of, symlink
from package_index import gpu_wheel, sdist, wheel
from real_builds import answers
from support import codes, cuarch, cuarch_json, run

SM90, SM80_89 = fatbin("cu128-sm_90"), fatbin("cu128-sm_80+sm_89")
BOTH = [SM80_89, SM90]


def install(folder, name, files, version="1.0"):
    info = folder / f"{name.replace('-', '_')}-{version}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    (info / "RECORD").write_text("".join(f"{path},,\n" for path in files))
    put(folder, files)


def put(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)


@pytest.fixture
def site(tmp_path):
    folder = tmp_path / "site-packages"
    install(folder, "big", {"big/libbig.so": elf(*BOTH * 20)})
    install(folder, "pure", {"pure/__init__.py": b""})
    install(folder, "nvidia-cusparselt-cu12", {"nvidia/lib/libcusparseLt.so.0": elf(SM90)})
    return folder


def rows(report):
    return {package["name"]: answers(package) for package in report["packages"]}


def test_a_small_dead_package_is_not_hidden_by_a_large_one(site):
    install(site, "small", {"small/_C.so": elf(SM90)})
    report = cuarch_json("audit", site, "--gpu", "A100", status=1)
    assert [name for name, verdicts in rows(report).items() if verdicts["8.0"][0] == "no"] == [
        "small",
        "nvidia-cusparselt-cu12",
    ]
    [error] = [finding for finding in report["findings"] if finding["severity"] == "error"]
    assert error["message"].startswith("`small` 1.0 has nothing for 8.0 (A100)")
    assert answers(report) == {"8.0": ("no", None)}


def test_nvidias_libraries_do_not_fail_the_whole(site):
    report = cuarch_json("audit", site, "--gpu", "A100", "--strict")
    assert (answers(report), codes(report, "note")) == ({"8.0": ("yes", "525.60.13")}, ["no-kernel-image"])
    assert [(package["name"], package["optional"]) for package in report["packages"]] == [
        ("big", False),
        ("nvidia-cusparselt-cu12", True),
    ]


def test_with_nothing_but_nvidias_libraries_those_decide(tmp_path):
    for name in ("cublas", "cufft"):
        install(tmp_path, f"nvidia-{name}-cu12", {f"nvidia/lib{name}.so.12": elf(SM90)})
    assert len(cuarch_json("audit", tmp_path, "--gpu", "H100")["packages"]) == 2
    report = cuarch_json("audit", tmp_path, "--gpu", "A100", status=1)
    assert codes(report, "error") == ["no-kernel-image"] * 2


def test_audit_and_doctor_give_the_same_rows(site):
    install(site, "newer", {"newer/_C.so": elf(fatbin("cu130-sm_90"))})
    machine = ["--gpu", "A100,H100", "--driver", "570"]
    audited = cuarch_json("audit", site, *machine, status=1)
    examined = cuarch_json("doctor", "--python", site, "--cuda", "12.8", *machine, status=1)
    assert (rows(audited), answers(audited)) == (rows(examined), answers(examined))
    assert rows(audited)["newer"] == {"8.0": ("no", None), "9.0": ("no", "580")}


def test_files_of_no_package_get_a_row_for_their_folder(site):
    put(
        site,
        {
            "app/libown.so": elf(SM90),
            "app/libcublas.so.12": elf(SM90),
            "usr/local/cuda/demo/nbody": elf(SM90),
        },
    )
    report = cuarch_json("audit", site, "--gpu", "A100", status=1)
    assert {
        package["name"]: package["optional"] for package in report["packages"] if not package["version"]
    } == {
        "app/": False,
        "app/ (NVIDIA's)": True,
        "usr/local/cuda/demo/": True,
    }


def test_conda_records(tmp_path):
    for name, containers in [("libcufft", [SM90]), ("faiss", BOTH)]:
        record = {"name": name, "version": "1.2", "files": [f"lib/{name}.so"]}
        put(
            tmp_path,
            {
                f"lib/{name}.so": elf(*containers),
                f"conda-meta/{name}-1.2-0.json": json.dumps(record).encode(),
            },
        )
    assert rows(cuarch_json("audit", tmp_path, "--gpu", "A100")) == {
        "faiss": {"8.0": ("yes", "525.60.13")},
        "libcufft": {"8.0": ("no", None)},
    }


def test_the_table_fits_the_terminal_and_names_each_package(site):
    for arguments in ([], ["--gpu", "A100,H100"]):
        lines = cuarch("audit", site, *arguments, env={"COLUMNS": 80}).stdout.splitlines()[1:]
        assert max(map(len, lines)) <= 80
        assert next(line.split()[:3] for line in lines if line.startswith("big ")) == ["big", "1.0", "12"]


def test_a_page_opens_with_the_answer_and_shows_a_healthy_wheel_as_healthy(tmp_path):
    files = {"pkg/_C.so": elf(fatbin("cu128-sm_100+sm_120+compute_120"), *BOTH), "pkg/_hopper.so": elf(SM90)}
    (tmp_path / "a.whl").write_bytes(zip_of(files))
    page = cuarch("audit", "a.whl", "--gpu", "9.0", "--format", "html", cwd=tmp_path).stdout
    grid = page[page.index("<h2>Coverage") : page.index("Legend")]
    assert 'class="good"' in grid
    assert 'class="caution"' not in grid
    assert 'class="bad"' not in grid
    page = cuarch("audit", "a.whl", "--gpu", "T4", "--format", "html", cwd=tmp_path, status=1).stdout
    assert page.index("Verdict") < page.index("<h2>Findings") < page.index("<h2>Coverage")


def test_long_names_make_no_long_message(tmp_path):
    files = {f"pkg/{'x' * 200}{index}.so": elf(SM80_89) for index in range(30)} | {"pkg/_C.so": elf(*BOTH)}
    (tmp_path / "a.whl").write_bytes(zip_of(files))
    done = cuarch("audit", "a.whl", "--gpu", "H100", cwd=tmp_path, status=None)
    assert 100 < max(map(len, (done.stdout + done.stderr).splitlines())) < 450


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    "folder, landmarks, is_left_out",
    [
        ("pkgs", ["urls.txt"], True),
        ("anywhere/old-1.0-0", ["info/repodata_record.json"], True),
        ("envs/other", ["conda-meta/history"], True),
        ("tools", ["pyvenv.cfg", "CACHEDIR.TAG"], True),
        ("uv-cache", ["CACHEDIR.TAG"], True),
        (".cache/pip", ["wheels/a"], True),
        ("target", ["CACHEDIR.TAG"], False),
        ("out", ["CACHEDIR.TAG", ".rustc_info.json"], False),
        ("package", ["CACHEDIR.TAG", "__init__.py"], False),
        ("data", ["urls.txt"], False),
    ],
)
def test_caches_and_other_environments_are_left_out(tmp_path, folder, landmarks, is_left_out, is_packed):
    files = {
        "pyvenv.cfg": b"",
        "CACHEDIR.TAG": b"",
        "lib/liba.so": elf(SM90),
        f"{folder}/x/libb.so": elf(SM80_89),
    }
    files |= {f"{folder}/{name}": b"" for name in landmarks}
    put(tmp_path, {"env.tar": tar_of(files)} if is_packed else files)
    report = cuarch_json("audit", tmp_path / ("env.tar" if is_packed else ""), "--gpu", "H100", status=None)
    notes = [finding["message"] for finding in report["findings"] if finding["code"] == "left-out"]
    assert [f"`{folder}`" in note for note in notes] == [True] * is_left_out
    assert len(report["files"]) == 2 - is_left_out


@pytest.mark.parametrize("link", [hard_link, lambda path: symlink("/" + path)])
def test_a_docker_image_keeps_its_environments_and_what_they_link_to(tmp_path, link):
    cached = "opt/conda/pkgs/new-2-0/lib/liba.so"
    layer = {
        "opt/conda/conda-meta/history": b"",
        "opt/conda/pkgs/urls.txt": b"",
        "opt/conda/pkgs/old-1-0/lib/liba.so": elf(SM80_89),
        cached: elf(SM90),
        "opt/conda/envs/app/conda-meta/new-2-0.json": b'{"files": ["lib/liba.so"]}',
        "opt/conda/envs/app/lib/liba.so": link(cached),
    }
    put(tmp_path, {"app.tar": tar_of(docker_files(layer_of(layer)))})
    report = cuarch_json("audit", tmp_path / "app.tar", "--gpu", "H100", "--strict")
    assert (list(rows(report)), codes(report)) == (["new"], ["left-out"])


@pytest.mark.parametrize(
    "library, pointers",
    [
        ("src/mine/_C.so", {}),
        ("lib/other/_C.so", {"mine.pth": "{tree}/lib\n"}),
        ("csrc/_C.so", {"mine.pth": "import finder\n", "finder.py": "MAPPING = {{'mine': '{tree}/csrc'}}"}),
        ("_C.abi3.so", {"mine.pth": "import finder\n", "finder.py": "MAPPING = {{'_C': '{tree}/_C'}}"}),
        ("mine/_C.so", {"mine.egg-link": "{tree}\n."}),
    ],
)
def test_an_editable_install_is_judged_wherever_it_lies(site, tmp_path, library, pointers):
    tree = tmp_path / "c++ café 100%"
    put(tree, {library: elf(SM80_89), "lib/other/__init__.py": b"", "build/old/_C.so": elf(SM90)})
    files = {name: text.format(tree=tree).encode() for name, text in pointers.items()}
    if "mine.egg-link" in files:
        put(site, files)
        put(tree, {"mine.egg-info/PKG-INFO": b"Version: 1.0\n"})
    else:
        origin = json.dumps({"url": tree.as_uri(), "dir_info": {"editable": True}})
        install(site, "mine", files | {"mine-1.0.dist-info/direct_url.json": origin.encode()})
    machine = ["--gpu", "H100", "--driver", "580"]
    audited = cuarch_json("audit", site, *machine, status=1)
    assert rows(audited)["mine"] == {"9.0": ("no", None)}
    assert rows(audited) == rows(
        cuarch_json("doctor", "--python", site, "--cuda", "12.8", *machine, status=1)
    )
    run("tar", "-cf", tmp_path / "site.tar", "-C", site, ".")
    tree.rename(tmp_path / "moved")
    assert "unread-code" in codes(cuarch_json("doctor", "--python", site, *machine, status=None))
    for path in (site, tmp_path / "site.tar"):
        assert codes(cuarch_json("audit", path, *machine, "--strict", status=1)) == ["unread-code"]


@pytest.mark.parametrize(
    "files",
    [
        {"jit/_C.so": elf(needed=["libnvrtc.so.12"])},
        {"jit/_C.so": elf(sections={".rodata": b"cuModuleLoadDataEx\0"})},
        {"jit/_C.so": elf(sections={".rodata": bytes(9 << 20) + b"cuModuleLoadData\0"})},
        {"jit/csrc/gemm.cu": b"// compiled at first use", "jit/tests/linked.fatbin": SM80_89},
    ],
    ids=["NVRTC", "the driver by name", "in a large file", "sources"],
)
def test_a_package_that_compiles_at_run_time_is_unknown(site, tmp_path, files):
    put(tmp_path, dict([wheel("jit", "1", files)]))
    alone = cuarch_json("audit", *tmp_path.glob("*.whl"), "--gpu", "H100", status=1)
    assert answers(alone) == {"9.0": ("unknown", None)} and "cuarch run" in alone["findings"][0]["hint"]
    install(site, "jit", files)
    report = cuarch_json("audit", site, "--gpu", "H100", "--strict")
    assert (rows(report)["jit"]["9.0"][0], answers(report)["9.0"][0]) == ("unknown", "yes")


def test_downloads_are_one_environment_whether_named_or_in_a_folder(tmp_path):
    files = [gpu_wheel("mylib", "1", elf(SM90)), wheel("tqdm", "4", {}), sdist("docopt", "1")]
    files += [sdist("mylib", "1", "a.cu"), sdist("attn", "2", "csrc/a.cu")]
    put(tmp_path, dict(files))
    for paths in ([tmp_path], [tmp_path / name for name, _ in files if name != "mylib-1.tar.gz"]):
        report = cuarch_json("audit", *paths, "--gpu", "H100")
        assert {name: row["9.0"][0] for name, row in rows(report).items()} == {
            "attn": "unknown",
            "mylib": "yes",
        }
        assert [(finding["severity"], "attn" in finding["message"]) for finding in report["findings"]] == [
            ("warning", True)
        ]


def test_one_build_of_a_package_may_not_lack_the_gpu_code_of_another(tmp_path):
    files = [
        gpu_wheel("mylib", "1", elf(SM90)),
        gpu_wheel("mylib", "1", elf(), tag="cp312-cp312-linux_x86_64"),
    ]
    put(tmp_path, dict([*files, wheel("tqdm", "4", {})]))
    [finding] = cuarch_json("audit", *tmp_path.iterdir(), "--gpu", "H100", status=1)["findings"]
    assert finding["code"] == "no-device-code" and "cp312" in finding["message"]


def test_an_overwritten_library_is_its_true_owners(site):
    install(site, "nvidia-nccl-cu12", {"nvidia/libnccl.so.2": elf(SM90)})
    install(site, "nvidia-nccl-cu13", {"nvidia/libnccl.so.2": elf(fatbin("cu130-sm_90"))})
    report = cuarch_json("audit", site, "--gpu", "H100")
    assert "nvidia-nccl-cu13" in rows(report) and "nvidia-nccl-cu12" not in rows(report)
    assert codes(report, "warning") == ["library-overwritten"]


@pytest.mark.parametrize(("name", "status"), [("cuda-kernels", 1), ("nccl-ops", 1), ("cuda-cupti", 0)])
def test_a_package_is_not_nvidias_by_its_first_word(site, name, status):
    install(site, name, {"own/_C.so": elf(SM90)})
    cuarch("audit", site, "--gpu", "A100", status=status)
