"""Failures that a user can put right. The message is one line, with the cause and the fix."""


class TeascoutError(Exception):
    """The command line prints these without a traceback."""


class PictureError(TeascoutError):
    """A file that cannot be read as a whole picture."""


class BundleError(TeascoutError):
    """A model bundle that is missing, damaged or too new."""


class DataError(TeascoutError):
    """A data set that cannot be used."""


class BackendError(TeascoutError):
    """A back end that is missing, fails, or gives wrong answers."""
