from collections.abc import Iterator

import pytest

from cluster import Cluster
from machine import Machine


@pytest.fixture
def machine() -> Iterator[Machine]:
    with Machine() as machine:
        yield machine


@pytest.fixture(scope="session")
def cluster() -> Iterator[Cluster]:
    with Machine() as machine:
        yield Cluster(machine)
