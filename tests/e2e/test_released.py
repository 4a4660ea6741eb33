"""Programs and files from a released cuarch keep working."""

import json

import pytest
from golden import RELEASED, lay_out, output_of

OUTPUTS = [
    pytest.param(recording, command, output, id=f"{recording.name}: {command}")
    for recording in sorted(RELEASED.iterdir())
    for command, output in json.loads((recording / "outputs.json").read_text()).items()
]

# The places of a release's output that were wrong, by release and command, each with its reason.
FACTS_CHANGED = "the revision names the facts, which have gained the drivers that know each GPU"
CORRECTIONS = {
    "7718211": {
        "check -m fallback": {"/document/facts": FACTS_CHANGED},
        "check -m vllm": {"/document/facts": FACTS_CHANGED},
    },
    "a15a903": {
        "check -m fallback": {
            "/document/facts": FACTS_CHANGED,
            "/document/allowed": "it counted a `ptx-only` for a GPU that the variant leaves out",
        },
        "check -m vllm": {"/document/facts": FACTS_CHANGED},
        "audit whole.so --gpu T4 --gpu H100 --gpu B200 --driver 535.104.05": {
            "/document/findings": "there is one more: driver 535 does not know a B200",
        },
        "pick -m fallback --gpu B200 --driver 570": {
            "/document/candidates/0/min_driver": "a B200 takes driver 570, not the 520 of this PTX",
            "/document/candidates/1/min_driver": "a B200 takes driver 570, not the 555 of this PTX",
        },
        "pick --torch 2.7 --gpu 'GTX 1080' --driver 12.2": {
            "/document/candidates/2/reason": "it called the user's GTX 1080 a P40",
        },
        "pick --index site --gpu L40S --driver 535.104.05": {
            "/document/candidates/2/min_driver": "an L40S takes driver 520, not the 450 of CUDA 11",
        },
    },
}


def differences(old, new, path=""):
    """The places where `new` lacks or changes something that `old` has. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from differences(value, new[key], f"{path}/{key}") if key in new else [f"{path}/{key}"]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, value in enumerate(old):
            yield from differences(value, new[index], f"{path}/{index}")
    elif old != new:
        yield path


def test_differences_are_found():
    old = {"kept": 1, "gone": 2, "list": [{"a": 1}], "short": [1, 2]}
    new = {"kept": 1, "added": 3, "list": [{"a": 2}], "short": [1]}
    assert list(differences(old, new)) == ["/gone", "/list/0/a", "/short"]


@pytest.mark.parametrize(("recording", "command", "output"), OUTPUTS)
def test_every_released_key_keeps_its_value(recording, command, output, tmp_path):
    lay_out(tmp_path, recording)
    corrected = CORRECTIONS.get(recording.name, {}).get(command, {})
    assert sorted(differences(output, output_of(command, tmp_path))) == sorted(corrected)
