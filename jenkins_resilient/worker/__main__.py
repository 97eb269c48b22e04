"""Started by path, in an interpreter where jenkins-resilient need not be installed."""

import os
import sys


def _import_our_package() -> None:
    """Import it alone: adding its parent to sys.path would mix our libraries with the user's."""
    from importlib.util import module_from_spec, spec_from_file_location

    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    spec = spec_from_file_location("jenkins_resilient", os.path.join(os.path.dirname(here), "__init__.py"))
    assert spec and spec.loader
    sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


if __name__ == "__main__":
    if sys.version_info < (3, 9):  # noqa: UP036 - this is what tells the user
        sys.stderr.write("jr needs Python 3.9 or newer to run tests\n")
        sys.exit(4)
    _import_our_package()
    if sys.argv[1] == "pytest":
        from jenkins_resilient.worker.plugin import launching

        launching.main(sys.argv[2])
    else:
        from jenkins_resilient.worker import nursery

        nursery.main(sys.argv[2])
