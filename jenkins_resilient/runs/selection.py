"""A run's selection, in the form that its record keeps."""

import os

from jenkins_resilient.model import Selection
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import relative
from jenkins_resilient.store.masking import Masker


def selection_of(settings: Settings, masker: Masker) -> Selection:
    """The paths are relative, so that they hold in another checkout. A command's jobs are in the results already."""
    paths = (relative(path, settings.cwd) if os.path.isabs(path) else path for path in settings.paths)
    return Selection(
        folder=relative(settings.cwd, settings.root).replace(os.sep, "/"),
        paths=() if settings.command else tuple(map(masker.text, paths)),
        args=tuple(map(masker.text, settings.args)),
    )
