import psutil
import pytest


@pytest.fixture
def no_stray_process():
    before = set(psutil.Process().children(recursive=True))
    yield
    assert set(psutil.Process().children(recursive=True)) <= before
