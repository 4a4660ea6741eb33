"""The fallback example, released with real toolkits and real installers; and a change of its default."""

import json
import os
import shutil

import pytest
import yaml
from release_support import TOOLS, commit, edit, install, messages, serve
from run_support import launches
from support import PREFIX, ROOT, codes, cuarch, cuarch_json, nvcc, run, write

VERSIONS = {"cu118": "0.9.0+cu118", "cu126": "0.9.0+cu126", "cu128": "0.9.0"}
RELEASE = """
[variants]
cu118 = { cuda = "11.8.0", torch = "2.7.0" }
cu126 = { cuda = "12.6.3", torch = "2.7.0" }
cu128 = { cuda = "12.8.1", torch = "2.7.0" }

[release]
max-size = "10 MB"
requirements = ["requirements.txt"]
ignore = ["*.md"]
sync = [
  { file = "Dockerfile", pattern = "ARG CUDA_VERSION={cuda}" },
  { file = "README.md", pattern = ["built with CUDA {cuda}", "whl/{cuda_tag}"] },
  { file = "envs.py", pattern = 'MAIN_CUDA = "{cuda}"' },
]

[release.pipeline]
setup = ""
run = '"$LAUNCHES" fine'
build = [
  'version=$(cuarch release version "$(cat version.txt)")',
  'SETUPTOOLS_SCM_PRETEND_VERSION="$version" python3 -m pip wheel --no-deps --no-build-isolation -w dist .',
]
"""


def example(folder):
    """A copy of the example, with three variants and the places that repeat its default."""
    shutil.copytree(
        ROOT / "examples/fallback", folder, ignore=shutil.ignore_patterns("build", "dist", "*.lock")
    )
    manifest = (folder / "cuarch.toml").read_text()
    return write(folder, {"cuarch.toml": manifest[: manifest.index("[variants")] + RELEASE})


def pipeline(folder, ci):
    return yaml.safe_load(cuarch("release", "pipeline", "--ci", ci, cwd=folder).stdout)


def build_step(folder, variant):
    """The script and environment of a variant's build: cu118's from Buildkite, the others' from GitHub."""
    if variant == "cu118":
        (step,) = next(
            group for group in pipeline(folder, "buildkite")["steps"] if group.get("group") == variant
        )["steps"]
        return step["command"].replace("$$", "$"), step["env"]
    job = pipeline(folder, "github")["jobs"][f"build-{variant}"]
    (row,) = job["strategy"]["matrix"]["include"]
    return job["steps"][-2]["run"], {
        name: row[value.split(".")[1].split()[0]] for name, value in job["env"].items()
    }


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Each wheel is built and audited by its generated pipeline step, in a checkout of its own."""
    top = example(tmp_path_factory.mktemp("release") / "publish")
    for variant in VERSIONS:
        checkout = example(top.parent / variant)
        script, env = build_step(checkout, variant)
        compiler = nvcc(env["CUARCH_CUDA"])
        path = os.pathsep.join(map(str, [PREFIX / "bin", TOOLS, os.environ["PATH"]]))
        env["LAUNCHES"] = launches("11.8", "compute_75")
        built = run(
            "sh",
            "-c",
            script,
            cwd=checkout,
            env=env | {"PATH": path, "CUDACXX": compiler, "CMAKE_PREFIX_PATH": PREFIX},
        )
        # The step has tried the variant's own GPUs.
        tried = built.stdout.rpartition("on pretend GPUs")[2]
        assert "H100" in tried and ("B200" in tried) == (variant == "cu128")
        shutil.copytree(checkout / "dist", top / "dist", dirs_exist_ok=True)
    assert cuarch_json("release", "verify", "dist", cwd=top)["version"] == "0.9.0"
    cuarch("release", "index", "dist", "--out", "site", cwd=top)
    return top


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("address", ["", *VERSIONS])
def test_each_address_installs_its_own_build(released, tmp_path, installer, address):
    with serve(released / "site") as (url, _):
        found = install(installer, tmp_path, "--index-url", f"{url}/{address}", "fallback")
    assert found == {"fallback": VERSIONS[address or "cu128"]}
    targets = cuarch_json("audit", tmp_path)["targets"]
    assert ("sm_90a" in targets) == (address != "cu118")
    assert ("sm_100a" in targets) == (address in ("", "cu128"))


def test_the_index_offers_blackwell_with_its_driver(released):
    variants = json.loads((released / "site/variants.json").read_text())["variants"]
    gpus = {variant["name"]: variant["wheels"][0]["gpus"] for variant in variants}
    assert gpus["cu128"]["12.0"] == {"promised": True, "jit": True, "min_driver": "570.26"}
    # Their PTX would run on Blackwell, but without `pack_fp4`, and their PyTorch wouldn't.
    assert list(gpus["cu126"]) == list(gpus["cu118"]) == ["7.5", "8.0", "8.6", "8.9", "9.0"]
    assert gpus["cu118"]["9.0"]["min_driver"] == "520"


def test_a_real_wheel_of_another_variant_is_refused(released):
    (path,) = (released / "dist").glob("fallback-0.9.0-*.whl")
    refused = cuarch_json(
        "release", "index", path, "--variant", "cu126", "--out", "other", cwd=released, status=1
    )
    assert codes(refused, "error") == ["toolkit-mismatch"]


def test_flipping_the_default_is_one_line_and_the_rest_follows_or_is_flagged(tmp_path):
    folder = example(tmp_path / "project")
    edit(folder / "cuarch.toml", 'default-variant = "cu128"', 'default-variant = "cu126"')
    places = {
        "Dockerfile": "ARG CUDA_VERSION=12.6.3\nFROM nvidia/cuda:${CUDA_VERSION}-devel-ubuntu22.04\n",
        "README.md": "It is built with CUDA 12.6. Use https://download.pytorch.org/whl/cu126.\n",
        "envs.py": 'MAIN_CUDA = "12.6"\n',
    }
    write(folder, places | {"requirements.txt": "torch==2.7.0\nnvidia-cublas-cu12==12.6.4.1\n"})
    cuarch("lock", cwd=folder)
    commit(folder)

    def state():
        versions = [
            cuarch("release", "version", "0.9.0", "--variant", v, cwd=folder).stdout.strip() for v in VERSIONS
        ]
        docker = cuarch_json("release", "docker-args", cwd=folder)["args"]
        built = cuarch_json("release", "matrix", "--since", "HEAD", cwd=folder)["variants"]
        return versions, docker["CUDA_VERSION"], docker["PYTORCH_INDEX_URL"][-5:], built

    assert state() == (["0.9.0+cu118", "0.9.0", "0.9.0+cu128"], "12.6.3", "cu126", ["cu126"])
    before = codes(cuarch_json("check", cwd=folder, status=None))
    assert "default-variant-too-old" in before
    assert not {"version-drift", "pin-mismatch", "torch-default-differs"} & set(before)

    edit(folder / "cuarch.toml", 'default-variant = "cu126"', 'default-variant = "cu128"')

    assert state() == (["0.9.0+cu118", "0.9.0+cu126", "0.9.0"], "12.8.1", "cu128", ["cu126", "cu128"])
    after = cuarch_json("check", cwd=folder, status=1)
    assert "default-variant-too-old" not in codes(after)
    drifted = [f["file"] for f in after["findings"] if f["code"] == "version-drift"]
    assert drifted == ["Dockerfile", "README.md", "README.md", "envs.py"]
    assert "nvidia-cublas-cu12==12.6.4.1" in messages(after, "pin-mismatch")
    assert "on PyPI is cu126" in messages(after, "torch-default-differs")

    cuarch("release", "sync", cwd=folder)
    for name, text in places.items():
        expected = text.replace("12.6.3", "12.8.1").replace("12.6", "12.8").replace("cu126", "cu128")
        assert (folder / name).read_text() == expected
    edit(folder / "requirements.txt", "12.6.4.1", "12.8.3.14")
    cuarch("lock", cwd=folder)
    cuarch("check", cwd=folder)
    assert "torch==2.7.0+cu128" in cuarch("release", "requirements", "requirements.txt", cwd=folder).stdout
