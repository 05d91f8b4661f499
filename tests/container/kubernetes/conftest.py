import shutil

import pytest

from tests.lab.cluster import Cluster
from tests.lab.kubernetes import Kubernetes


@pytest.fixture(scope="package")
def kubernetes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("kubernetes")
    yield Kubernetes(directory)
    shutil.rmtree(directory)


@pytest.fixture(scope="package")
def cluster(lab, kubernetes, tmp_path_factory):
    with Cluster(lab, kubernetes, tmp_path_factory.mktemp("cluster")) as running_cluster:
        yield running_cluster
