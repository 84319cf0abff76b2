import pytest

import sumbound
from sumbound.sums.formats import numbers


@pytest.fixture(params=["short", "long"])
def read(request, tmp_path, monkeypatch):
    """Loads text, in which ` / ` is a line break. Each test runs with both scanners."""
    if request.param == "long":
        monkeypatch.setattr(numbers, "LONG_TEXT", 0)

    def read(content, name="file", **options):
        path = tmp_path / name
        path.write_bytes(content.replace(" / ", "\n").encode() if isinstance(content, str) else content)
        return sumbound.load(path, **options)

    return read


@pytest.fixture
def refused(read):
    """Checks that the one-line error names the file, the line and the cause."""

    def refused(content, line, cause, name="file", kind=sumbound.InputError, **options):
        with pytest.raises(kind, match=cause) as caught:
            read(content, name, **options)
        message = str(caught.value)
        assert f"{name}: line {line}: " in message if line else f"{name}: " in message
        assert "\n" not in message

    return refused
