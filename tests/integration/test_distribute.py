"""Training on two replicas gives the same weights as on one device."""

import contextlib
import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from tests.integration import distributed
from tests.tolerances import assert_close

pytestmark = pytest.mark.cpu_only


@pytest.fixture(scope="module")
def single_device_result():
    result = distributed.train(tf.distribute.get_strategy())
    assert abs(result["after"] - result["before"]).min() > 1e-5, "training left a weight unchanged"
    return result


def train_in_processes(strategy, environments, output_directory):
    paths = [output_directory / f"{i}.npz" for i in range(len(environments))]
    with contextlib.ExitStack() as stack:
        processes = []
        for path, variables in zip(paths, environments, strict=True):
            command = [sys.executable, distributed.__file__, strategy, path]
            processes.append(
                stack.enter_context(subprocess.Popen(command, env=os.environ | variables))
            )
            # A worker blocks indefinitely if its peer has failed.
            stack.callback(processes[-1].kill)
        assert [process.wait(timeout=300) for process in processes] == [0] * len(processes)
    return [np.load(path) for path in paths]


def assert_same_training(results, single_device_result):
    assert np.hstack([result["sizes"] for result in results]).tolist() == [[2, 2], [2, 1], [1, 0]]
    for result in results:
        change = result["after"] - single_device_result["before"]
        assert_close(
            change, single_device_result["after"] - single_device_result["before"], "float32"
        )


def test_two_logical_devices(single_device_result, tmp_path):
    assert_same_training(train_in_processes("mirrored", [{}], tmp_path), single_device_result)


@pytest.mark.slow
def test_two_worker_processes(single_device_result, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    environments = [
        {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": i}})}
        for i in range(2)
    ]
    assert_same_training(
        train_in_processes("workers", environments, tmp_path), single_device_result
    )
