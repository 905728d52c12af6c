import numpy as np
import pytest


@pytest.fixture
def data_sets():
    random = np.random.default_rng(1)
    return {f"site {n}": {"y": random.normal(n, 1, 8 + n % 3)} for n in range(6)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
