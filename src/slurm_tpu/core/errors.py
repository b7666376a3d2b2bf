"""Errors that reach a person. Each says what happened, to what, and what to do next."""


class Error(Exception):
    """Something failed or remains."""

    exit_status = 1


class UsageError(Error):
    """The command line or the config is wrong."""

    exit_status = 2
