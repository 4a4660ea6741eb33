"""Plans, checks and audits a CUDA project's GPU targets, by calling the `cuarch` program.

`cuarch.torch` has the drop-in for `torch.utils.cpp_extension`.
"""

from ._api import audit, check, plan
from ._program import Error, program
from ._results import (
    Audit,
    AuditedFile,
    Check,
    Containers,
    Coverage,
    Finding,
    Group,
    GroupOnGpu,
    Module,
    Plan,
    Result,
    Source,
)

__all__ = [
    "Audit",
    "AuditedFile",
    "Check",
    "Containers",
    "Coverage",
    "Error",
    "Finding",
    "Group",
    "GroupOnGpu",
    "Module",
    "Plan",
    "Result",
    "Source",
    "audit",
    "check",
    "plan",
    "program",
]
