"""The errors that users see. The command line maps each to an exit status."""


class InputError(ValueError):
    """The data or the options cannot be used (exit status 2)."""


class StoreError(InputError):
    """A store is damaged, unfinished, in use, or holds something else (exit status 2)."""


class RunError(RuntimeError):
    """The run could not finish (exit status 1)."""


class ThresholdError(Exception):
    """A threshold that the user set was missed (exit status 3)."""


class DamagedError(StoreError):
    """Part of a store is missing or fails its checksum."""
