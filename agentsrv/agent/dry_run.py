"""Runs the profiles without their side effects, only to learn the application path that they leave."""


class Undecided(BaseException):
    """Ends a dry run where what follows may depend on something that it does not do."""


class DryRun:
    def __init__(self) -> None:
        self._files_may_differ = False

    def pass_over_effect(self) -> None:
        self._files_may_differ = True

    def read_file(self) -> None:
        if self._files_may_differ:
            raise Undecided
