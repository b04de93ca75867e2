"""Print, as JSON, which of the two faults this interpreter's torch has.

Anything but the known failure or a correct result ends in a traceback.
"""

import dataclasses
import json
import pickle

import torch


def registration_fails() -> bool:
    """Compile while two functions that have dynamo handlers are one object."""
    # Dynamo fills its table at the first compile, so nothing may compile before this.
    torch.overrides.is_tensor_like = torch.is_tensor

    def double(value: torch.Tensor) -> torch.Tensor:
        # The branch makes dynamo use the handler that was registered twice.
        return value * 2 if torch.is_tensor(value) else value

    compiled = torch.compile(double, backend="eager", fullgraph=True)
    try:
        doubled = compiled(torch.tensor([1, 2, 3]))
    except Exception as failure:
        if "AssertionError" in repr(failure) and "is_tensor" in repr(failure):
            return True
        raise
    assert doubled.tolist() == [2, 4, 6], doubled
    return False


def pickle_fails() -> bool:
    """Round-trip a hashed source that has fields its constructor does not take."""
    from torch._dynamo import source

    original = source.DefaultsSource(source.LocalSource("callback"), 1)
    assert not all(field.init for field in dataclasses.fields(original))
    hash(original)
    assert "_hash" in vars(original), "the hash is no longer cached"

    data = pickle.dumps(original)
    try:
        copy = pickle.loads(data)
    except TypeError:
        return True
    # String hashes differ between processes, so a pickled hash would be wrong.
    assert "_hash" not in vars(copy), "the cached hash was pickled"
    assert copy == original and hash(copy) == hash(original), copy
    assert original.__reduce__() == (type(original), (original.base, 1, False))
    return False


print(json.dumps({"registration": registration_fails(), "pickle": pickle_fails()}))
