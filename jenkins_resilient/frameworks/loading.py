"""Makes the executor for a framework's name."""

from importlib import import_module

from jenkins_resilient.frameworks import traits_of
from jenkins_resilient.frameworks.adapter import Adapter
from jenkins_resilient.frameworks.running import AdapterExecutor
from jenkins_resilient.frameworks.suite import Suite
from jenkins_resilient.processes.host import Host
from jenkins_resilient.store.outputs import OutputFolder


def create(name: str, host: Host) -> Adapter:
    adapter: Adapter = import_module(traits_of(name).package).create(host)
    return adapter


def load(name: str, host: Host, out: OutputFolder) -> Suite:
    traits = traits_of(name)
    traits.check_arguments(host.settings.args)
    package = import_module(traits.package)
    if hasattr(package, "create_executor"):
        executor: Suite = package.create_executor(host, out)
        return executor
    return AdapterExecutor(host, out, create(name, host), traits)
