import json

import pytest
from support import CASES, codes, cuarch_json

PLANS = [
    pytest.param(path.with_suffix(".toml"), case, id=f"{path.stem}-{case['cuda']}-{case['archs']}")
    for path in sorted((CASES / "plans").glob("*.json"))
    for case in json.loads(path.read_text())
]


def cut_to(actual, expected):
    """`actual` without the keys that cuarch has beyond the contract's."""
    if not isinstance(expected, dict):
        return actual
    keys = actual if "reason" not in expected else expected
    return {key: cut_to(actual[key], expected.get(key)) for key in keys}


@pytest.mark.parametrize(("manifest", "case"), PLANS)
def test_worked_plans(manifest, case):
    args = ["plan", "-m", manifest, "--cuda", case["cuda"], "--archs", case["archs"]]
    if case["kernels"] is None:
        assert codes(cuarch_json(*args, status=1), "error")
    else:
        assert cut_to(cuarch_json(*args)["kernels"], case["kernels"]) == case["kernels"]
