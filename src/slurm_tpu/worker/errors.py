"""Why a stage failed, in words for the job's owner and the admin."""


class Failure(Exception):
    """Trying again may help."""


class PermanentFailure(Failure):
    """Only another config or image helps."""
