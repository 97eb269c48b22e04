"""Real Maven on a module of projects/shop that has a coverage check, and other modules after it."""

CHECK = """<execution><id>check</id><goals><goal>check</goal></goals><configuration><rules><rule><limits>
<limit><counter>LINE</counter><minimum>0.9</minimum></limit></limits></rule></rules></configuration></execution>"""


def test_a_coverage_check_runs_after_the_tests_and_gates_without_a_cache(new_shop):
    shop = new_shop()
    jacoco = (
        "<build><plugins><plugin><groupId>org.jacoco</groupId><artifactId>jacoco-maven-plugin</artifactId>"
        "<version>0.8.14</version><executions><execution><goals><goal>prepare-agent</goal></goals></execution>"
        f"{CHECK}</executions></plugin></plugins></build></project>"
    )
    shop.write("junit4/pom.xml", (shop.path / "junit4/pom.xml").read_text().replace("</project>", jacoco))
    for test in (shop.path / "junit4/src/test/java/shop").iterdir():
        test.unlink()
    shop.write("junit4/src/main/java/Unused.java", "class Unused {}")
    shop.write(
        "junit4/src/test/java/CacheTest.java",
        """
        public class CacheTest {
            @org.junit.Test public void isOff() { assert !Boolean.getBoolean("maven.build.cache.enabled"); }
        }
        """,
    )
    ran, _ = shop.run("CacheTest", "--", "-pl", "junit4,modular", "-am", "-Dmaven.build.cache.enabled=true")
    assert (ran.status, ran.verdicts) == (1, {"isOff": "passed"}), ran.text
    assert "Rule violated" in ran.text
