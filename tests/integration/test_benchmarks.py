"""The benchmark runner's exit status, with stubs in place of the frameworks."""

import json
import sys
import time

import pytest

from benchmarks import __main__, peers, timing

pytestmark = pytest.mark.cpu_only


@pytest.fixture(params=["cpu", "emulated"])
def run_benchmark(request, monkeypatch, tmp_path):
    for table in ("_CPU_MODULES", "_GPU_MODULES"):
        monkeypatch.setattr(peers, table, {"tests.integration.stub_baselines": sys.executable})
    probes = dict.fromkeys(["copy", "matmul"], timing.Probe(lambda: time.sleep(0.01), 1))
    monkeypatch.setattr(peers, "_make_probes", lambda cases: {x.dtype: probes for x in cases})
    monkeypatch.setattr(peers, "build_library", lambda backend: None)
    monkeypatch.setattr(timing, "_ROUND_COUNT", 1)

    def run(defect, *arguments):
        monkeypatch.setenv("PEER_DEFECT", defect)
        __main__.main(
            ["warp_c17", *arguments, f"--device={request.param}", f"--json={tmp_path}/rows.json"]
        )
        return json.loads((tmp_path / "rows.json").read_text())

    return run


def test_a_peer_that_agrees_is_timed(run_benchmark):
    rows = run_benchmark("none")
    assert {(row["pass"], row["fastest peer"]) for row in rows} == {
        ("forward", "stub"),
        ("train", "stub"),
    }


def test_several_runs_report_the_median_ratio(run_benchmark):
    for row in run_benchmark("none", "--runs=3"):
        assert row["ratio"] == sorted(row["_ratios"])[1]
        assert row["ratio"] == row["peer ms"] / row["ours ms"]


@pytest.mark.parametrize(
    ("defect", "message"),
    [
        ("output", "result 0 differs by"),
        ("gradient", "result 1 differs by"),
        ("nan", "result 0 differs by nan"),
        ("shape", r"result 0 has shape \[1, 3\]"),
    ],
)
def test_a_peer_that_disagrees_fails_the_run(run_benchmark, defect, message):
    # Python turns a message into exit status 1.
    with pytest.raises(SystemExit, match=f"warp_c17, float32, stub: {message}"):
        run_benchmark(defect)
