"""Element types and reduction operators, with the numbers that the runtime and DLPack give them."""

from typing import Literal, NamedTuple, TypeAlias

from ._errors import ArgumentError

Operator: TypeAlias = Literal["sum", "prod", "min", "max", "and", "or", "xor"]


class DType(NamedTuple):
    """The type of an array's elements."""

    name: str
    itemsize: int
    # The rest is for the package: DLPack's kind of number, the runtime's element, and the struct
    # module's letter if it has one.
    code: int
    element: int
    letter: str

    def __str__(self) -> str:
        return self.name


SIGNED, UNSIGNED, FLOAT, BFLOAT, COMPLEX, BOOL = 0, 1, 2, 4, 5, 6

_ALL = [
    *(DType(f"int{8 << n}", 1 << n, SIGNED, 1 + n, letter) for n, letter in enumerate("bhiq")),
    *(DType(f"uint{8 << n}", 1 << n, UNSIGNED, 5 + n, letter) for n, letter in enumerate("BHIQ")),
    DType("float16", 2, FLOAT, 9, "e"),
    DType("bfloat16", 2, BFLOAT, 10, ""),
    DType("float32", 4, FLOAT, 11, "f"),
    DType("float64", 8, FLOAT, 12, "d"),
    DType("complex64", 8, COMPLEX, 14, ""),
    DType("complex128", 16, COMPLEX, 15, ""),
    DType("bool", 1, BOOL, 5, "?"),
]
BY_NAME = {it.name: it for it in _ALL}
BY_DLPACK = {(it.code, 8 * it.itemsize): it for it in _ALL}
# A C long has 8 bytes wherever oxshmem runs.
BY_LETTER = {it.letter: it for it in _ALL} | {"l": BY_NAME["int64"], "L": BY_NAME["uint64"]}

_BUILT_IN = {"int": "int64", "float": "float64", "complex": "complex128"}
_OPERATORS = {"and": 1, "or": 2, "xor": 3, "max": 4, "min": 5, "sum": 6, "prod": 7}
# So that the result is 0 or 1.
_OF_BOOLS = {"sum": "or", "prod": "and"}


def parse(dtype: object) -> DType:
    """Takes a name, one of Python's types of number, or a type of NumPy's or PyTorch's."""
    name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    if found := BY_NAME.get(_BUILT_IN.get(name, name)):
        return found
    raise ArgumentError(f"{dtype!r} is none of the types {', '.join(BY_NAME)}")


def reduction(dtype: DType | None, op: str) -> tuple[int, int]:
    """The runtime's element and operator."""
    if op not in _OPERATORS:
        raise ArgumentError(f"{op!r} is none of the operators {', '.join(_OPERATORS)}")
    if dtype is None:
        raise ArgumentError(f"only the types {', '.join(BY_NAME)} can be reduced")
    is_bitwise, is_ordered = op in ("and", "or", "xor"), op in ("min", "max")
    if (is_bitwise and dtype.code in (FLOAT, BFLOAT, COMPLEX)) or (is_ordered and dtype.code == COMPLEX):
        raise ArgumentError(f"{dtype} has no reduction by {op}")
    return dtype.element, _OPERATORS[_OF_BOOLS.get(op, op) if dtype.code == BOOL else op]
