"""Arrays that were measured or checked here, and so are not searched again for signs of a user's mistake.

A part of sound statistics can show such signs by chance, and `dataclasses.replace` hands an array back without the
p-values or alleles that vouched for it.
"""

from weakref import WeakValueDictionary

from causalworld.estimators.estimate import Floats

_BY_ID: WeakValueDictionary[int, Floats] = WeakValueDictionary()


def trusted(values: Floats) -> Floats:
    _BY_ID[id(values)] = values
    return values


def is_trusted(values: object) -> bool:
    return id(values) in _BY_ID
