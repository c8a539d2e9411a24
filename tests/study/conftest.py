import shutil

import pytest

from tests.study.simulated import run, write_cohort


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The results of a labelled study of 16 simulated subjects. Copy it before changing it."""
    return run(write_cohort(tmp_path_factory.mktemp("cohort"), 16, labelled=True))[0]


@pytest.fixture(scope="session")
def trio_results(tmp_path_factory):
    """The results of an unbroken run on three simulated subjects without labels."""
    return run(write_cohort(tmp_path_factory.mktemp("trio"), 3))[0]


@pytest.fixture
def trio(trio_results, tmp_path):
    """The study file in a copy of that finished study."""
    return shutil.copytree(trio_results.folder.parent, tmp_path / "copy") / "study.toml"


@pytest.fixture
def cohort(finished, tmp_path):
    """The study file in a copy of the labelled study."""
    return shutil.copytree(finished.folder.parent, tmp_path / "copy") / "study.toml"
