import pytest

from pcdet import load_config
from pcdet.errors import UserError


@pytest.fixture
def write(tmp_path):
    def write(text, name="mine.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.fixture
def complaint():
    def complaint(source, *overrides):
        with pytest.raises(UserError) as caught:
            load_config(source, overrides)
        return str(caught.value)

    return complaint
