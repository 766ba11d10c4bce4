"""The errors that a user can mend. Each message names the place, the cause and the remedy."""


class LakeError(Exception):
    """The root of every error that is shown as one sentence, without a traceback."""


class InvalidInput(LakeError):
    """A file, name or argument can't be used as given."""


class NotFound(LakeError):
    """A dataset, entity, version or file does not exist."""


class Conflict(LakeError):
    """Someone else changed the same thing first. Nothing was overwritten."""


class StorageError(LakeError):
    """The disk or object store failed. Running the same command again is safe."""
