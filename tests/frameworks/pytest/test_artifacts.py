"""The files that pytest attempts leave, from the test to report.html."""

import zipfile

import pytest
from lxml import html

from tests.support import Project, require

SECRET = "s3cr3t-0123456789"
SUITE = """
    import os, pathlib, shutil, time, zipfile
    import pytest

    def leave(name, text):
        with open(os.environ["JR_ARTIFACTS"] + "/" + name, "w") as file:
            file.write(text)

    @pytest.mark.parametrize("number", range(3))
    def test_own(number):
        assert not os.listdir(os.environ["JR_ARTIFACTS"])
        leave("x", str(number))

    def test_removes_it():
        shutil.rmtree(os.environ.pop("JR_ARTIFACTS"))

    def test_links_it():
        os.rmdir(os.environ["JR_ARTIFACTS"])
        os.symlink(pathlib.Path("precious").absolute(), os.environ["JR_ARTIFACTS"])

    def test_quiet(tmp_path):
        assert not os.listdir(os.environ["JR_ARTIFACTS"])
        (tmp_path / "scrap").touch()

    def test_secrets():
        secret = os.environ["SHOP_TOKEN"]
        leave(f"{secret}.txt", f"sent {secret}")
        with zipfile.ZipFile(os.environ["JR_ARTIFACTS"] + "/trace.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("network", f"Authorization: {secret}" * 9)

    @pytest.mark.parametrize("how", ["fails", "crashes", "hangs"])
    def test_once(how, tmp_path):
        attempt = os.environ["JR_ATTEMPT"]
        leave("x", attempt)
        (tmp_path / "test_made_up.py").write_text("def test_made_up(): assert False")
        if attempt == "1":
            {"fails": pytest.fail, "crashes": os.abort, "hangs": lambda: time.sleep(600)}[how]()
"""


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("artifacts"))
    project.write("test_files.py", SUITE)
    project.write("precious/key", "mine")
    project.write("pytest.ini", "[pytest]\ntmp_path_retention_policy = failed")
    project.write("jr.toml", 'keep-tmp-path = true\n[[rule]]\ntests = "*hangs*"\ntimeout = 2')
    return project, project.jr("run", "-j1", "--attempts", "2", env={"SHOP_TOKEN": SECRET})


def test_tests_of_one_session_each_keep_their_own_files(story):
    _, ran = story
    assert ran.status == 0, ran.text
    assert [ran.files(f"test_own[{number}]") for number in range(3)] == [{"x": "0"}, {"x": "1"}, {"x": "2"}]
    assert (ran.verdicts["test_quiet"], ran.files("test_quiet")) == ("passed", {})


def test_a_link_in_the_folders_place_is_not_followed(story):
    project, ran = story
    assert ran.files("test_links_it") == {".": "left out: it is a symbolic link"}
    assert (project.path / "precious/key").read_text() == "mine"


@pytest.mark.parametrize("how", ["fails", "crashes", "hangs"])
def test_tmp_path_is_kept_for_a_failed_attempt_alone(story, how):
    _, ran = story
    assert list(ran.files(f"test_once[{how}]")) == ["x", "tmp_path/test_made_up.py"]
    assert ran.files(f"test_once[{how}]", 2) == {"x": "2"}


def test_tmp_path_is_not_published_unless_asked_for(project):
    project.write("test_it.py", "def test_a(tmp_path): (tmp_path / 'key').write_text('private'); assert False")
    ran = project.jr("run", "--attempts", "1")
    assert (ran.status, ran.files("test_a"), list(ran.out.rglob("key"))) == (1, {}, [])


def test_no_secret_is_published_and_the_report_says_what_is_missing(story):
    _, ran = story
    assert ran.files("test_secrets") == {"****.txt": "sent ****", "trace.zip": "withheld: it holds a secret"}
    assert not [path for path in ran.out.rglob("*") if SECRET in str(path) or path.suffix == ".zip"]
    page = html.parse(ran.out / "report.html")
    links = page.xpath("//*[@class='files']//a/@href")
    assert len(set(links)) == 13 and all((ran.out / link).is_file() for link in links)
    assert "trace.zip withheld: it holds a secret" in page.getroot().text_content()


def test_a_later_run_collects_no_kept_file_and_removes_only_those(story, tmp_path):
    project = Project(tmp_path).copy(story[0].path)
    folder = next((project.path / "jr-results/artifacts").glob("*fails*-1"))
    (folder / "notes").write_text("mine")
    project.write("pytest.ini", "[pytest]\ntmp_path_retention_policy = none")
    assert not list(project.path.glob("jr-results/**/*.py"))
    ran = project.jr("run", "--attempts", "1", "--", "-k", "fails")
    assert ran.files("test_once[fails]") == {"x": "1"}
    assert sorted(path.name for path in (ran.out / "artifacts").rglob("*")) == ["notes", folder.name, "x"]


def test_a_path_that_was_read_at_import_is_good_in_every_slot_and_retry(project):
    project.write(
        "test_early.py",
        """
        import os, pathlib, pytest
        FOLDER = pathlib.Path(os.environ["JR_ARTIFACTS"])

        @pytest.mark.parametrize("number", range(4))
        def test_it(number):
            (FOLDER / "x").write_text(str(number))
            assert number or os.environ["JR_ATTEMPT"] != "1"
        """,
    )
    project.write("conftest.py", "import os\ndef pytest_sessionfinish(): os.listdir(os.environ['JR_ARTIFACTS'])")
    ran = project.jr("run", "-j2", "--attempts", "3")
    assert ran.status == 0, ran.text
    assert [ran.files(f"test_it[{number}]") for number in range(4)] == [{"x": str(number)} for number in range(4)]
    assert ran.files("test_it[0]", 2) == {"x": "0"}


def test_playwrights_files_are_kept_and_also_stay_in_its_own_folder(project):
    project.write(
        "test_page.py",
        f"""
        import os, pytest

        @pytest.fixture(scope="session")
        def browser_type_launch_args():
            return {{"executable_path": {require("chromium")!r}, "args": ["--host-resolver-rules=MAP * ~NOTFOUND"]}}

        @pytest.fixture(scope="session")
        def base_url():
            return None

        def test_page(page):
            page.set_content("<h1>Sold out</h1>")
            assert False
        """,
    )
    options = ["-p", "playwright", "--tracing=retain-on-failure", "--screenshot=only-on-failure", "--output=shots"]
    ran = project.jr("run", "-j1", "--attempts", "2", "--", *options, env={"SHOP_TOKEN": SECRET})
    picture, trace = ran.results["tests"][0]["attempts"][0]["files"]
    assert "Warning" not in ran.log("test_page[chromium]")
    assert zipfile.is_zipfile(ran.out / trace["path"])
    assert picture["path"] in html.parse(ran.out / "report.html").xpath("//img/@src")
    assert [len(list(project.path.glob(f"shots/*/{name}"))) for name in ("test-failed-1.png", "trace.zip")] == [2, 2]
