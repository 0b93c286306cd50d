"""ONNX Runtime's telemetry is off. A stand-in takes the runtime's place, so the real one never starts here."""

import os
import pickle
import subprocess
import sys

import pytest

from astro_cgo import RCNNDetector

STAND_IN = """
import os
print("imported with", os.environ.get("ORT_DISABLE_TELEMETRY"))

def disable_telemetry_events():
    print("events disabled")

def SessionOptions():
    raise SystemExit
"""
DETECT = "import astro_cgo; astro_cgo.RCNNDetector()"


@pytest.fixture
def run(tmp_path):
    """Run a program in a fresh process, with the variable unset or given, and return what the stand-in printed."""
    (tmp_path / "onnxruntime.py").write_text(STAND_IN)

    def run(program, **variables):
        environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
        program = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); {program}"
        done = subprocess.run(
            [sys.executable, "-c", program], env=environment | variables, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return run


def test_it_is_off_before_the_runtime_starts(run):
    assert run(DETECT) == ["imported with 1"]


def test_it_is_off_in_a_process_that_is_sent_a_detector(run):
    detector = RCNNDetector.__new__(RCNNDetector)  # as unpickling makes it, with no runtime in this process
    vars(detector).update(model=None, device="cpu", n_threads=1, _content=b"")
    program = f"import pickle; pickle.loads({pickle.dumps(detector)!r}).settings"
    assert run(program) == ["imported with 1"]


def test_it_is_off_in_training(run):
    pytest.importorskip("torch")
    assert run("import astro_cgo.training, onnxruntime") == ["imported with 1"]


def test_a_runtime_that_has_started_is_told_to_stop(run):
    assert run(f"import onnxruntime; {DETECT}") == ["imported with None", "events disabled"]


@pytest.mark.parametrize("before", ["pass", "import onnxruntime"])
def test_the_users_own_choice_stands(run, before):
    assert run(f"{before}; {DETECT}", ORT_DISABLE_TELEMETRY="0") == ["imported with 0"]
