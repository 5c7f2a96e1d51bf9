"""One exception for each kind of the library's errors."""


class Error(Exception):
    """The base of regio's errors. Raised itself, it stands for a fault in regio."""


class InvalidError(Error, ValueError):
    """A file, an argument or data is wrong."""


class UnsupportedError(Error):
    """Valid, but regio cannot run it or cannot train through it."""


class FileError(Error, OSError):
    """The system refused to read or write."""


class LimitError(Error):
    """A stated limit or the memory budget is exceeded."""


class CancelledError(Error):
    """The `cancelled` callback asked to stop. The runner or trainer stays usable."""
