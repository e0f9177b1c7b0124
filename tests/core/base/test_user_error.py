"""`UserError` and its copies."""

import pytest

from emergent import UserError


def test_with_message_leaves_the_original_unchanged_under_dask():
    class ExampleError(UserError):
        pass

    pytest.importorskip("tblib.pickling_support").install(ExampleError)  # Dask does this for every exception type.
    original = ExampleError("first", "data.noise")
    changed = original.with_message("second", key="")
    assert (type(changed), str(changed), changed.full_key) == (ExampleError, "second", "")
    assert (str(original), original.full_key) == ("first", "data.noise")
