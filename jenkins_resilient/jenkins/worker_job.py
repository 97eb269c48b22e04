"""The worker job's config.xml: a freestyle job, which needs no plugin. All that it executes is written here."""

import shlex

from lxml import etree

from jenkins_resilient.errors import UsageError
from jenkins_resilient.jenkins.client import JobClient
from jenkins_resilient.jenkins.orders import COMMIT, PARAMETERS, RESULT, TROUBLE
from jenkins_resilient.model import Value

Element = etree._Element
_MARK = "# Written by 'jr jenkins create-job', which replaces this step."
_DAYS_KEPT = 7  # A report links its builds, and a failure on Friday is read on Monday.
_SCRIPT = f"""{_MARK}
set -e +x
unset JENKINS_API_TOKEN
jr_workspace=$PWD
jr_fail() {{ echo "{TROUBLE}$1"; exit 3; }}
jr_has_commit() {{ git cat-file -e "${COMMIT}^{{commit}}" 2>/dev/null; }}
jr_fetch() {{ GIT_TERMINAL_PROMPT=0 git fetch --quiet -- "$jr_repository" "$@"; }}
jr_repository=@REPOSITORY@
rm -f {RESULT}
case ${COMMIT} in "" | *[!0-9a-f]*) jr_fail "{COMMIT} is not a commit; 'jr jenkins run' starts this job" ;; esac
command -v git >/dev/null || jr_fail "git is not installed on $NODE_NAME"
git init --quiet .
rm -f .git/index.lock
jr_has_commit || jr_fetch "+${COMMIT}:refs/jr/latest" || jr_fetch --prune '+refs/heads/*:refs/jr/heads/*' || true
jr_has_commit || jr_fail "cannot fetch commit ${COMMIT} from $jr_repository; push it, and check the agent's access"
git checkout --quiet --force --detach "${COMMIT}"
git clean --quiet -ffdx
if [ -f .gitmodules ]; then
    git config remote.origin.url "$jr_repository"
    git submodule --quiet sync --recursive
    git submodule --quiet update --init --recursive --force
    git submodule --quiet foreach --recursive git clean --quiet -ffdx
fi
@SETUP@
cd "$jr_workspace"
command -v jr >/dev/null || jr_fail "jr is not on the PATH of $NODE_NAME; install it there, or with create-job --setup"
exec jr jenkins worker
"""
# A parameter in a refspec would reach git's command line before the script could check it.
_REFSPECS = (
    "+refs/heads/*:refs/remotes/origin/* +refs/pull/*/head:refs/remotes/origin/pull/*"
    " +refs/merge-requests/*/head:refs/remotes/origin/merge-requests/*"
)


class Blueprint(Value, frozen=True):
    repository: str
    label: str = ""
    setup: str = ""
    credentials_id: str = ""


def _child(parent: Element, *tags: str) -> Element:
    """The element at this path, which is added if it is missing."""
    for tag in tags:
        found = parent.find(tag)
        parent = etree.SubElement(parent, tag) if found is None else found
    return parent


def _fill(parent: Element, **texts: str) -> None:
    for tag, text in texts.items():
        _child(parent, tag).text = text


def _script(blueprint: Blueprint) -> str:
    head, _, tail = _SCRIPT.partition("@SETUP@\n")
    # Under eval, the user's text can neither unbalance the script nor have its status ignored.
    setup = f"eval {shlex.quote(blueprint.setup.replace(chr(13), ''))}\n" if blueprint.setup.strip() else ""
    return head.replace("@REPOSITORY@", shlex.quote(blueprint.repository)) + setup + tail


def _our_step(project: Element) -> Element | None:
    commands = project.iterfind("builders/hudson.tasks.Shell/command")
    return next((command for command in commands if _MARK in (command.text or "")), None)


def _set_parameters(project: Element) -> None:
    holder = _child(project, "properties", "hudson.model.ParametersDefinitionProperty", "parameterDefinitions")
    others = [definition for definition in holder if definition.findtext("name") not in PARAMETERS]
    holder.clear()
    for name, description in PARAMETERS.items():
        definition = etree.SubElement(holder, "hudson.model.StringParameterDefinition")
        _fill(definition, name=name, description=description, trim="false")
    holder.extend(others)


def _set_source(project: Element, blueprint: Blueprint) -> None:
    """Only the Git plugin can use a credential for the checkout without showing it to the tests."""
    scm = _child(project, "scm")
    scm.clear()
    scm.set("class", "hudson.plugins.git.GitSCM" if blueprint.credentials_id else "hudson.scm.NullSCM")
    if blueprint.credentials_id:
        _fill(scm, configVersion="2")
        remote = _child(scm, "userRemoteConfigs", "hudson.plugins.git.UserRemoteConfig")
        _fill(remote, name="origin", refspec=_REFSPECS, url=blueprint.repository)
        _fill(remote, credentialsId=blueprint.credentials_id)
        _fill(_child(scm, "branches", "hudson.plugins.git.BranchSpec"), name=f"${{{COMMIT}}}")
        submodules = _child(scm, "extensions", "hudson.plugins.git.extensions.impl.SubmoduleOption")
        _fill(submodules, recursiveSubmodules="true", parentCredentials="true")


def _set_archiver(project: Element) -> None:
    archiver = _child(project, "publishers", "hudson.tasks.ArtifactArchiver")
    patterns = [pattern.strip() for pattern in (archiver.findtext("artifacts") or "").split(",")]
    artifacts = ",".join(dict.fromkeys(filter(None, [RESULT, *patterns])))
    _fill(archiver, artifacts=artifacts, allowEmptyArchive="true", onlyIfSuccessful="false")


def _new_project() -> Element:
    project = etree.Element("project")
    _fill(project, description="Runs one attempt of one test in each build, for 'jr jenkins run'.")
    strategy = _child(project, "properties", "jenkins.model.BuildDiscarderProperty", "strategy")
    strategy.set("class", "hudson.tasks.LogRotator")
    # A limit on the count would discard builds whose results have not been read.
    _fill(strategy, daysToKeep=str(_DAYS_KEPT), numToKeep="-1", artifactDaysToKeep="-1", artifactNumToKeep="-1")
    _child(project, "triggers")
    _child(project, "buildWrappers")
    return project


def _own_project(config: bytes, name: str) -> Element:
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    try:
        project = etree.fromstring(config, parser)
    except etree.XMLSyntaxError as error:
        raise UsageError(f"the configuration of {name} cannot be read: {error}", "choose another name") from None
    if project.tag != "project" or _our_step(project) is None:
        raise UsageError(f"{name} exists, and jr did not create it", "choose another name; nothing was changed")
    return project


def job_xml(blueprint: Blueprint, project: Element | None = None) -> bytes:
    """Whatever else an administrator has added to `project`, such as credentials for the tests, stays."""
    project = _new_project() if project is None else project
    try:
        _set_parameters(project)
        _set_source(project, blueprint)
        etree.strip_elements(project, "assignedNode")
        if blueprint.label:
            _fill(project, assignedNode=blueprint.label)
        _fill(project, canRoam="false" if blueprint.label else "true", concurrentBuild="true")
        step = _our_step(project)
        if step is None:
            step = _child(project, "builders", "hudson.tasks.Shell", "command")
        step.text = _script(blueprint)
    except ValueError:
        raise UsageError("an option holds a character that XML does not allow", "remove it") from None
    _set_archiver(project)
    etree.indent(project)
    return etree.tostring(project, encoding="UTF-8", xml_declaration=True) + b"\n"


def install(job: JobClient, blueprint: Blueprint) -> bool:
    """Create or update the job, and say whether it is new. It is safe to repeat after a lost reply."""
    config = job.config()
    if config is None:
        job.create(job_xml(blueprint))
    else:
        job.reconfigure(job_xml(blueprint, _own_project(config, job.name)))
    return config is None
