import pytest

from tests.support import golden_cases
from yolotrt import Detector


@pytest.fixture
def detect(residual, runtime):
    with Detector(residual, runtime=runtime, conf=0.1) as detector:
        yield detector


@pytest.fixture(scope="session")
def cases():
    return golden_cases()
