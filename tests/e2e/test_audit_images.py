"""A Docker image is what its layers leave, in whichever layout it comes."""

import gzip
import json
import shutil

import pytest
from artifacts import elf, fatbin, ptx_container, zstd_of
from container_images import FOLDER, Oci, docker_files, hard_link, layer_of, symlink
from support import codes, cuarch, cuarch_json, run

OLD = elf(ptx_container(70))
NEW = elf(ptx_container(90))
LOWER = layer_of({"app/a.so": OLD, "app/b.so": OLD})
UPPER = layer_of({"app/a.so": NEW, "app/.wh.b.so": b""})
LEFT = {"app/a.so": ["compute_90"]}


def found(path, *flags):
    report = cuarch_json("audit", path, *flags)
    assert report["inputs"][0].get("unread", []) == []
    return {file["path"]: list(file["targets"]) for file in report["files"]}


def saved(folder, files):
    (folder / "image.tar").write_bytes(layer_of(files))
    return folder / "image.tar"


def unpacked(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


# The layers, lowest first, and the files that are left with the old code.
OVERLAYS = {
    "whiteout of a folder": ([{"a/b/c.so": OLD, "ab.so": OLD}, {".wh.a": b""}], ["ab.so"]),
    "opaque folder": ([{"a/b/c.so": NEW}, {"a/d.so": OLD, "a/.wh..wh..opq": b""}], ["a/d.so"]),
    "opaque root": ([{"a/c.so": NEW}, {"./.wh..wh..opq": b"", "./d.so": OLD}], ["d.so"]),
    "a whiteout spares its own layer": ([{"a.so": NEW}, {"a.so": OLD, ".wh.a.so": b""}], ["a.so"]),
    "deleted and added again": ([{"a.so": NEW}, {".wh.a.so": b""}, {"/a.so": OLD}], ["a.so"]),
    "folders merge": ([{"a/b.so": OLD}, {"a": FOLDER, "a/c.so": OLD}], ["a/b.so", "a/c.so"]),
    "text over a binary": ([{"a": NEW, "b.so": OLD}, {"a": b"text"}], ["b.so"]),
    "file over a folder": ([{"a/b.so": NEW}, {"a": OLD}], ["a"]),
    "folder over a file": ([{"a": NEW}, {"a/b.so": OLD}], ["a/b.so"]),
    "link over a file": ([{"a.so": NEW, "b.so": OLD}, {"a.so": symlink("/b.so")}], ["b.so"]),
    "link over a folder": ([{"a/b.so": NEW, "c/b.so": OLD}, {"a": symlink("c")}], ["c/b.so"]),
    "link through a link": ([{"u/b.so": OLD, "l": symlink("u"), "x/c.so": symlink("../l/b.so")}], ["u/b.so"]),
    "hard link": ([{"b.so": OLD, "a.so": hard_link("b.so")}], ["b.so"]),
    "original deleted": ([{"a.so": OLD, "b.so": hard_link("./a.so")}, {".wh.a.so": b""}], ["b.so"]),
    "hard link downward": ([{"a.so": OLD}, {"b.so": hard_link("a.so")}, {".wh.a.so": b""}], ["b.so"]),
    "twice in a layer": ([[("a.so", NEW), ("a.so", OLD)]], ["a.so"]),
    "empty layer": ([{"a.so": OLD}, {}], ["a.so"]),
    "damaged and deleted": ([{"a.so": NEW[:200], "b.so": OLD}, {".wh.a.so": b""}], ["b.so"]),
    "links of any image": ([{"a.so": OLD, "mtab": symlink("/proc/x"), "libcuda.so": symlink("n")}], ["a.so"]),
}


@pytest.mark.parametrize("case", OVERLAYS)
def test_layers_are_laid_over_each_other(tmp_path, case):
    layers, left = OVERLAYS[case]
    image = saved(tmp_path, docker_files(*map(layer_of, layers)))
    assert found(image) == {path: ["compute_70"] for path in left}


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstd_of])
@pytest.mark.parametrize("store", [saved, unpacked])
def test_oci_archives_and_folders(tmp_path, pack, store):
    oci = Oci()
    oci.image(layer_of({"stale.so": OLD}))
    image = oci.image(pack(LOWER), pack(UPPER), pack(layer_of({})))
    assert found(store(tmp_path, oci.files(image, image))) == LEFT


def test_a_repeated_layer_is_a_link(tmp_path):
    files = docker_files(UPPER, LOWER, b"") | {"2/layer.tar": symlink("../0/layer.tar")}
    assert found(saved(tmp_path, files)) == LEFT


def test_an_image_in_a_folder_and_exclude(tmp_path):
    saved(tmp_path, docker_files(LOWER, UPPER))
    assert list(found(tmp_path)) == ["image.tar/app/a.so"]
    assert found(tmp_path / "image.tar", "--exclude", "*.json", "--exclude", "*.tar") == LEFT
    assert list(found(saved(tmp_path, docker_files(LOWER)), "--exclude", "app/b.so")) == ["app/a.so"]


def test_layers_without_a_manifest_are_archives(tmp_path):
    assert list(found(saved(tmp_path, {"x/layer.tar": layer_of({"a.so": OLD})}))) == ["x/layer.tar/a.so"]


def test_platforms(tmp_path):
    oci = Oci()
    arm = oci.image(LOWER, UPPER, processor="arm64")
    not_pulled = {"digest": "sha256:" + "0" * 64}
    image = saved(tmp_path, oci.files(oci.index(oci.image(LOWER), arm, oci.attestation(), not_pulled)))
    assert "holds 2 images: linux/amd64 and linux/arm64" in cuarch("audit", image, status=2).stderr
    for name in ("linux/arm64", "linux/arm64/v8", "arm64", "aarch64"):
        assert found(image, "--platform", name) == LEFT
    assert len(found(image, "--platform", "x86_64")) == 2
    assert "only for" in cuarch("audit", image, "--platform", "ppc64le", status=2).stderr
    cuarch("size", image, "--platform", "arm64")
    assert found(saved(tmp_path, oci.files(oci.index(arm, oci.attestation())))) == LEFT


def test_several_images_of_one_platform(tmp_path):
    oci = Oci()
    image = saved(tmp_path, oci.files(oci.image(LOWER), oci.image(UPPER)))
    assert "save one image alone" in cuarch("audit", image, "--platform", "amd64", status=2).stderr


def test_platform_needs_an_image_or_a_plan(tmp_path):
    assert (
        "neither" in cuarch("audit", saved(tmp_path, {"a.so": OLD}), "--platform", "arm64", status=2).stderr
    )


def test_a_broken_image_is_never_a_pass(tmp_path):
    files = docker_files(LOWER, UPPER)
    del files["1/layer.tar"]
    assert "`1/layer.tar` is missing" in cuarch("audit", saved(tmp_path, files), status=2).stderr
    for layer in (gzip.compress(UPPER)[:-4], gzip.compress(UPPER)[:30], layer_of({"a.so": NEW[:200]})):
        oci = Oci()
        image = saved(tmp_path, oci.files(oci.image(LOWER, layer)))
        assert "truncated" in cuarch("audit", image, status=2).stderr


def test_a_link_whose_library_was_deleted_is_named(tmp_path):
    layers = LOWER, layer_of({"c.so": symlink("app/b.so")}), UPPER
    report = cuarch_json("audit", saved(tmp_path, docker_files(*layers)))
    assert [entry["path"] for entry in report["inputs"][0]["unread"]] == ["c.so"]


@pytest.mark.skipif(not (shutil.which("umoci") and shutil.which("skopeo")), reason="scripts/setup test")
def test_images_of_real_tools(tmp_path):
    def tool(*words):
        run(*words, cwd=tmp_path)

    tool("umoci", "init", "--layout", "oci")
    tool("umoci", "new", "--image", "oci:app")
    for files in ({"app/a.so": OLD, "app/b.so": OLD, "gone/c.so": OLD}, {"app/a.so": NEW}):
        tool("umoci", "unpack", "--rootless", "--image", "oci:app", "bundle")
        for folder in (tmp_path / "bundle/rootfs").iterdir():
            shutil.rmtree(folder)
        unpacked(tmp_path / "bundle/rootfs", files)
        tool("umoci", "repack", "--image", "oci:app", "bundle")
        shutil.rmtree(tmp_path / "bundle")
    copy = ("skopeo", "--insecure-policy", "copy", "oci:oci:app")
    tool(*copy, "docker-archive:docker.tar:app:1")
    tool(*copy, "oci-archive:oci.tar")
    tool(*copy, "dir:plain")
    tool(*copy, "oci:zstd:app", "--dest-compress-format", "zstd", "--dest-compress")
    for name in ("oci", "docker.tar", "oci.tar", "plain", "zstd"):
        assert found(tmp_path / name) == LEFT, name
    piped = run("sh", "-c", "gzip <docker.tar | cuarch audit - --format json", cwd=tmp_path)
    assert json.loads(piped.stdout)["targets"] == {"compute_90": 1}


def test_an_image_without_records_has_a_row_for_each_folder(tmp_path):
    layer = layer_of({"app/a.so": OLD, "usr/local/cuda/extras/demo.so": NEW})
    report = cuarch_json("audit", saved(tmp_path, docker_files(layer)), "--gpu", "T4")
    rows = [(row["name"], row["optional"], row["verdicts"]["7.5"]["verdict"]) for row in report["packages"]]
    assert rows == [("app/", False, "yes"), ("usr/local/cuda/extras/", True, "no")]
    assert report["verdicts"]["7.5"]["verdict"] == "yes"


def image_of(folder, *layers, variables=()):
    oci = Oci()
    return unpacked(folder, oci.files(oci.image(*layers, variables=variables)))


def test_a_layer_is_whole_exactly_if_it_matches_its_digest(tmp_path):
    unended = layer_of({"app/a.so": NEW})[: 512 + len(NEW)]
    assert found(image_of(tmp_path / "short", unended, b"")) == LEFT
    for number, damaged in enumerate([LOWER[:1024], LOWER.replace(b"sm_70", b"sm_90"), b""]):
        folder = image_of(tmp_path / str(number), LOWER)
        [blob] = [path for path in folder.glob("blobs/*/*") if path.read_bytes() == LOWER]
        blob.write_bytes(damaged)
        assert "does not match its digest" in cuarch("audit", folder, status=2).stderr
    assert "lacks its end" in cuarch("audit", saved(tmp_path, docker_files(unended)), status=2).stderr


ON_535 = "brand=tesla,driver>=535,driver<536 brand=nvidiartx,driver>=535,driver<536"


def verdicts_of(image, machines):
    report = cuarch_json("audit", image, "--gpu", machines, status=None)
    return [(value["verdict"], value["min_driver"]) for value in report["verdicts"].values()], report


def test_the_runtime_holds_a_machine_to_nvidia_require_cuda(tmp_path):
    layer = layer_of({"app/a.so": elf(fatbin("cu128-sm_80+sm_89"))})
    variables = [f"NVIDIA_REQUIRE_CUDA=cuda>=12.8 {ON_535}"]
    image = image_of(tmp_path / "a", layer, variables=variables)
    verdicts, report = verdicts_of(image, "A100@535,A100@550,RTX A6000@535,RTX 4090@535,RTX 4090@570")
    assert [verdict for verdict, _ in verdicts] == ["yes", "no", "unknown", "no", "yes"]
    assert (verdicts[0][1], verdicts[1][1], verdicts[4][1]) == ("525.60.13", "570.26", "570.26")
    assert codes(report) == ["driver-too-old", "not-verified"]
    assert "A100@550 and RTX 4090@535" in report["findings"][0]["message"]
    cuarch("audit", image, "--driver", "550", status=1)
    unchecked = image_of(tmp_path / "b", layer, variables=[*variables, "NVIDIA_DISABLE_REQUIRE=true"])
    cuarch("audit", unchecked, "--gpu", "RTX 4090@535")


def test_a_forward_compatibility_driver_counts_on_a_data_centre_gpu(tmp_path):
    files = {"app/a.so": elf(fatbin("cu130-sm_80+sm_89"))}
    variables = [f"NVIDIA_REQUIRE_CUDA=cuda>=13.0 {ON_535}"]
    compat = {"usr/local/cuda-13.0/compat/libcuda.so.580.65.06": elf(soname="libcuda.so.1")}
    image = image_of(tmp_path / "a", layer_of(files | compat), variables=variables)
    verdicts, report = verdicts_of(image, "A100@535,RTX 3090@535,L4@535,L4@545")
    assert [verdict for verdict, _ in verdicts] == ["yes", "no", "yes", "no"]
    assert "forward-compatibility driver 580.65.06" in report["findings"][-1]["message"]
    cuarch(
        "audit", image_of(tmp_path / "b", layer_of(files), variables=variables), "--gpu", "A100@535", status=1
    )
