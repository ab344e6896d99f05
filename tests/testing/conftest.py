import pytest

from streamagg.testing.laws import search


@pytest.fixture
def few_small_cases(monkeypatch):
    """No fault here is left to the random search, which takes most of a check's time."""
    monkeypatch.setattr(search, "_CASES", 5)
