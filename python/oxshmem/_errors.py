"""The exceptions. The native module raises them too."""


class Error(RuntimeError):
    """A call has failed, or another PE has."""


class ArgumentError(Error, ValueError):
    """An argument is wrong, or differs from another PE's. Nothing has been changed."""


class Timeout(Error, TimeoutError):
    """A wait has outlasted its time-out."""
