"""Makes each test a step of `cuarch run`, which loads this into the project's pytest.

It decides nothing. src/run/step_book.h has the messages that it sends through the preloaded library.
"""

from __future__ import annotations

import ctypes
import faulthandler
import gc
import json
import os
import signal
import threading
import traceback
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import cuarch_comparisons
import cuarch_values
import pytest

STEP_VARIABLE = "CUARCH_STEP"
# A test that is stuck outside Python is ended with its process, this long after its time is up.
SECONDS_TO_STOP = 10

process = ctypes.CDLL(None)


def tell(event: str, **details: object) -> Any:
    process.cuarch_tell.restype = ctypes.c_char_p
    message = json.dumps({"event": event, **details}, ensure_ascii=False)
    return json.loads(process.cuarch_tell(message.encode(errors="replace")))


class TimedOut(BaseException):
    """No `except Exception` catches it."""


@dataclass
class Step:
    number: int
    outcome: str = "passed"
    error: str = ""
    stack: list[tuple[str, int, str]] = field(default_factory=list)

    def note_error(self, error: BaseException) -> None:
        """Keeps the first. pytest wraps what an import raises."""
        if isinstance(error, pytest.Collector.CollectError):
            error = error.__cause__ or error.__context__ or error
        if not self.error:
            self.error = f"{type(error).__name__}: {' '.join(str(error).split())}".rstrip(": ")
            frames = traceback.walk_tb(error.__traceback__)
            self.stack = [
                (frame.f_code.co_filename, line or 0, frame.f_code.co_name) for frame, line in frames
            ]

    def note_report(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if self.outcome == "passed" or (self.outcome == "skipped" and report.failed):
            # A plugin's own outcome, such as `rerun`, is none yet.
            self.outcome = "failed" if report.failed else "skipped" if report.skipped else "passed"

    def end(self) -> None:
        tell("end", step=self.number, outcome=self.outcome, error=self.error, stack=self.stack)


class Steps:
    def __init__(self) -> None:
        self.timeout: int = tell("start")["timeout"]
        self.step: Step | None = None
        self.real_stderr = os.dup(2)

    @contextmanager
    def marked(self, name: str, *, is_import: bool) -> Iterator[Step | None]:
        number = tell("begin", name=name, **{"import": is_import})["step"]
        if number is None:
            yield None
            return
        self.step = Step(number)
        process.cuarch_enter_step(number)
        os.environ[STEP_VARIABLE] = str(number)
        cuarch_comparisons.forget_read_backs()
        try:
            yield self.step
        finally:
            process.cuarch_enter_step(0)
            os.environ.pop(STEP_VARIABLE, None)
            self.step.end()
            self.step = None

    @contextmanager
    def limited(self, step: Step) -> Iterator[None]:
        def stop(*_: object) -> None:
            step.outcome = "timed-out"
            raise TimedOut

        is_main = threading.current_thread() is threading.main_thread()
        if is_main:
            signal.signal(signal.SIGALRM, stop)
            signal.setitimer(signal.ITIMER_REAL, self.timeout, 1)
        faulthandler.dump_traceback_later(self.timeout + SECONDS_TO_STOP, exit=True, file=self.real_stderr)
        try:
            yield
        finally:
            if is_main:
                signal.setitimer(signal.ITIMER_REAL, 0)
            faulthandler.cancel_dump_traceback_later()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        if not isinstance(collector, pytest.Module) or isinstance(collector, pytest.Package):
            yield
            return
        with self.marked(collector.nodeid, is_import=True) as step:
            if step is None:
                collector.collect = list  # type: ignore[method-assign]
            report = (yield).get_result()
            if step is not None:
                step.note_report(report)
                call = getattr(report, "call", None)
                if call is not None and call.excinfo is not None:
                    step.note_error(call.excinfo.value)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        runs = tell("select", tests=[item.nodeid for item in items])["run"]
        items[:] = [item for item, is_chosen in zip(items, runs) if is_chosen]

    def pytest_collection_finish(self) -> None:
        # Many suites collect garbage after each test, which would walk every test that was collected.
        gc.freeze()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        with self.marked(item.nodeid, is_import=False):
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self) -> Iterator[None]:
        assert self.step is not None
        with self.limited(self.step), cuarch_values.small_results_computed():
            yield

    pytest_runtest_call = pytest_runtest_teardown = pytest_runtest_setup

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Iterator[None]:
        # The error of a unittest case is put into `call` by one of pytest's own hooks.
        yield
        if self.step is not None and call.excinfo is not None:
            self.step.note_error(call.excinfo.value)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self.step is not None:
            self.step.note_report(report)

    def pytest_sessionfinish(self) -> None:
        process.cuarch_tell_kernel_files()


def is_wanted() -> bool:
    """Not in a pytest that a test has started, nor where the stand-ins are not loaded."""
    return STEP_VARIABLE not in os.environ and hasattr(process, "cuarch_tell")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    if is_wanted():
        # The GPUs run side by side, and threads that spin would take the others' cores.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        cuarch_comparisons.let_comparisons_pass(process.cuarch_read_backs)


def pytest_configure(config: pytest.Config) -> None:
    if not is_wanted():
        return
    config.pluginmanager.register(Steps())
    # Every test gets its turn. A long traceback would print tensors, which launches kernels.
    config.option.maxfail = 0
    config.option.continue_on_collection_errors = True
    config.option.tbstyle = "native"
