import pytest

from qlab import hsm
from qlab.hsm import datasets
from qlab.studies.hsm import CHAPTER_SPACE, COMPATIBLE, SEVEN_TABLES


@pytest.fixture(scope="session")
def chapter_tables():
    return datasets.simulate_tables(CHAPTER_SPACE, SEVEN_TABLES, 1000, 0)[0]


@pytest.fixture(scope="session")
def chapter_fit(chapter_tables):
    return hsm.fit(chapter_tables, compatible=COMPATIBLE, dimension=15)
