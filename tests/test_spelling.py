import sys

import pytest

from cbir_faiss.spelling import typed_path


@pytest.mark.skipif(sys.platform == "win32", reason="these are POSIX paths")
@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (' "/home/a b" ', "/home/a b"),
        ("file:///home/a%20b/%C3%A9%231", "/home/a b/é#1"),
        ("FILE://localhost/home/a", "/home/a"),
        ("file://elsewhere.invalid/share", "file://elsewhere.invalid/share"),
    ],
)
def test_pasted_paths(typed, meant):
    assert typed_path(typed) == meant
