"""Flags and finding codes that the longer stories of the other files don't reach."""

import json

import pytest
from release_support import project, whole_release
from support import codes, cuarch, cuarch_json, nvcc, run, write


def only(document, code):
    (finding,) = [finding for finding in document["findings"] if finding["code"] == code]
    return finding


@pytest.mark.parametrize(
    ("cuda", "asked", "built", "severity", "remedy"),
    [("11.8", "9.0a", "sm_90", "warning", "CUDA 12.0"), ("12.8", "10.0f", "sm_100a", "note", "CUDA 12.9")],
)
def test_a_suffix_that_the_toolkit_lacks_is_dropped(tmp_path, cuda, asked, built, severity, remedy):
    write(tmp_path, {"cuarch.toml": "[kernels.core]"})
    plan = cuarch_json("plan", "--cuda", cuda, "--archs", asked, cwd=tmp_path)
    finding = only(plan, "suffix-dropped")
    assert built in plan["kernels"]["core"]["targets"]
    assert (finding["severity"], finding["gpus"]) == (severity, [asked[:-1]])
    assert finding["hint"].startswith(remedy)


def test_an_arch_list_that_loses_is_named(tmp_path):
    project(tmp_path)
    env = {"TORCH_CUDA_ARCH_LIST": "7.5"}
    plan = cuarch_json("plan", "--cuda", "12.8", "--archs", "9.0", cwd=tmp_path, env=env)
    assert plan["request"]["targets"] == ["sm_90"]
    assert "TORCH_CUDA_ARCH_LIST (`7.5`) is not used" in only(plan, "request-overridden")["message"]

    plan = cuarch_json("plan", "--variant", "cu128", cwd=tmp_path, env=env)
    assert plan["request"]["targets"] == ["sm_80", "sm_89"]
    assert "with a variant named" in only(plan, "request-overridden")["hint"]

    assert "request-overridden" not in codes(cuarch_json("plan", "--cuda", "12.8", cwd=tmp_path, env=env))


def built_tree(folder, *compiled):
    """Three .cu files, and a build that compiled the ones named."""
    commands = [
        {
            "directory": str(folder),
            "file": name,
            "command": f"nvcc -gencode arch=compute_80,code=sm_80 -c {name}",
        }
        for name in compiled
    ]
    sources = {"src/a.cu": "", "src/b.cu": "", "third_party/c.cu": ""}
    return write(folder, sources | {"compile_commands.json": json.dumps(commands)})


def planned_sources(folder):
    plan = cuarch_json("plan", "--cuda", "12.8", "--sources", cwd=folder)
    sources = plan["modules"][""]["sources"]
    return {path.removeprefix(f"{folder}/"): source["targets"] for path, source in sources.items()}


def test_init_names_a_source_that_the_build_did_not_compile(tmp_path):
    built_tree(tmp_path, "src/a.cu")
    finding = only(cuarch_json("init", "--cuda", "12.8", cwd=tmp_path), "source-left-out")
    assert finding["severity"] == "note" and finding["message"].endswith("manifest: `src/b.cu`")
    assert planned_sources(tmp_path) == {"src/a.cu": ["sm_80"]}


def test_init_warns_of_a_source_that_is_not_there(tmp_path):
    built_tree(tmp_path, "src/a.cu", "src/b.cu", "src/generated.cu")
    finding = only(cuarch_json("init", "--cuda", "12.8", cwd=tmp_path), "source-left-out")
    assert finding["severity"] == "warning" and finding["message"].endswith("not there: `src/generated.cu`")


def test_init_tree_ignores_the_build(tmp_path):
    built_tree(tmp_path, "src/a.cu")
    refused = cuarch("init", "--tree", "compile_commands.json", cwd=tmp_path, status=2)
    assert "`--tree` needs a folder" in refused.stderr

    report = cuarch_json("init", "--tree", "--archs", "9.0", "--cuda", "12.8", cwd=tmp_path)
    assert "`third_party`" in only(report, "source-left-out")["message"]
    assert planned_sources(tmp_path) == {"src/a.cu": ["sm_90"], "src/b.cu": ["sm_90"]}


def test_a_release_key_that_is_missing_is_named(tmp_path):
    project(tmp_path, '[release.pipeline]\nsetup = []\nbuild = "make wheel"\n')
    sync = cuarch_json("release", "sync", cwd=tmp_path)
    assert "[[release.sync]]" in only(sync, "release-key-missing")["hint"]
    pipeline = ("release", "pipeline", "--ci", "github")
    assert "`upload`" in only(cuarch_json(*pipeline, cwd=tmp_path), "release-key-missing")["hint"]

    project(tmp_path, '[release.pipeline]\nsetup = []\nbuild = "make wheel"\nupload = "make upload"\n')
    assert "release-key-missing" not in codes(cuarch_json(*pipeline, cwd=tmp_path))


def test_an_index_is_written_where_files_cannot_be_locked(tmp_path):
    # As on some network file systems.
    stand_in = "#include <errno.h>\nint flock(int file, int how) { errno = ENOLCK; return -1; }\n"
    project(tmp_path, files={"flock.c": stand_in})
    run("cc", "-shared", "-fPIC", "flock.c", "-o", "flock.so", cwd=tmp_path)
    whole_release(tmp_path / "dist")
    index = ("release", "index", "dist", "--out", "site")
    report = cuarch_json(*index, cwd=tmp_path, env={"LD_PRELOAD": tmp_path / "flock.so"})
    assert only(report, "index-not-locked")["severity"] == "warning"
    assert len(list((tmp_path / "site").rglob("*.whl"))) == 3
    assert "index-not-locked" not in codes(cuarch_json(*index, cwd=tmp_path))


def test_index_url_wins_over_the_manifest(tmp_path):
    project(tmp_path, '[release]\nindex-url = "https://old.example.com"\n')
    whole_release(tmp_path / "dist")
    index = ("release", "index", "dist", "--out", "site", "--url")
    assert "not the address of a folder" in cuarch(*index, "new.example.com", cwd=tmp_path, status=2).stderr
    assert not (tmp_path / "site").exists()

    cuarch(*index, "https://new.example.com/demo/", cwd=tmp_path)
    page = (tmp_path / "site/index.html").read_text()
    assert "https://new.example.com/demo/cu118" in page and "old.example.com" not in page


def project_with_sources(folder, files):
    manifest = "[project]\narchs = '9.0'\n[kernels.core]\nsources = '*.cu'\n[variants.v]\ncuda = '12.8'"
    return write(folder, files | {"cuarch.toml": manifest})


def test_check_flags_reach_nvcc(tmp_path):
    project_with_sources(tmp_path, {"a.cu": "#include <own.h>\n", "own headers/own.h": "int x = VALUE;\n"})
    check = ("check", "--compile=sources", "--nvcc", nvcc("12.8"))
    assert "own.h" in only(cuarch_json(*check, cwd=tmp_path, status=1), "compile-failed")["message"]
    report = cuarch_json(*check, "--flags", "-I'own headers' -O0", "--flags", "-DVALUE=1", cwd=tmp_path)
    assert report["builds"][0]["compile"]["status"] == "passed"


# Logs the start and end of each source's dry run. Between them it gives another one time to start.
LOGGING_NVCC = """\
#!/bin/sh
case "$*" in *--dryrun*) ;; *) exec "$REAL_NVCC" "$@" ;; esac
echo start >>"$LOG"
for _ in $(seq "$TENTHS_TO_WAIT"); do
  [ "$(grep -c start "$LOG")" -ge 2 ] || sleep 0.1
done
echo end >>"$LOG"
exec "$REAL_NVCC" "$@"
"""


@pytest.mark.parametrize(
    ("jobs", "tenths", "order"), [(1, 5, "start end start end"), (2, 300, "start start end end")]
)
def test_check_jobs_is_how_many_compile_at_once(tmp_path, jobs, tenths, order):
    project_with_sources(tmp_path, {"a.cu": "", "b.cu": "", "bin/nvcc": LOGGING_NVCC})
    (tmp_path / "bin/nvcc").chmod(0o755)
    env = {"REAL_NVCC": nvcc("12.8"), "LOG": tmp_path / "log", "TENTHS_TO_WAIT": tenths}
    env["CUARCH_CACHE_DIR"] = tmp_path / "cache"
    cuarch(
        "check", "--compile=sources", "--nvcc", tmp_path / "bin/nvcc", "--jobs", jobs, cwd=tmp_path, env=env
    )
    assert (tmp_path / "log").read_text().split() == order.split()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--jobs", "2"], "`--jobs` is only for `--compile`"),
        (["--flags", "-O2"], "`--flags` is only for `--compile`"),
        (["--compile", "--jobs", "0"], "`--jobs 0` is not a count"),
    ],
)
def test_check_refuses_compile_flags_that_make_no_sense(tmp_path, flags, message):
    assert message in cuarch("check", *flags, cwd=project(tmp_path), status=2).stderr
