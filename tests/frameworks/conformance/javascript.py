import json

from tests.frameworks import node_packages
from tests.frameworks.conformance.tool import Tool


class _JavaScript(Tool):
    fail = "throw new Error('out of stock');"
    crash = "process.kill(process.pid, 'SIGKILL');"
    hang = "await new Promise(resolve => setTimeout(resolve, 999000));"
    leave_file = "fs.writeFileSync(`${process.env.JR_ARTIFACTS}/flaky.txt`, process.env.JR_ATTEMPT);"
    remember = "memory.push({});"
    recall = "memory[0].seen = true;"
    header: str
    after_all = "afterAll"

    def note(self, name):
        return self._note(json.dumps(name))

    def _note(self, value):
        return f"fs.appendFileSync(process.env.RUNS, {value} + '\\n');"

    def at_first(self, statement):
        return f"if (process.env.JR_ATTEMPT === '1') {{ {statement} }}"

    def _test(self, name, body):
        function = "test.skip" if self.skip in body else "test"
        return f"{function}('{name}', async () => {{\n" + "\n".join(body) + "\n});\n"

    def write(self, project, unit, tests, after=""):
        source = self.header + "const memory = [];\n" + "".join(self._test(*each) for each in tests.items())
        return project.write(f"{unit}.test.js", source + (after and f"{self.after_all}(() => {{ {after} }});")).name

    def write_rows(self, project, unit, statement):
        body = f"{self._note('row')} if (row === 'two') {{ {statement} }}"
        project.write(
            f"{unit}.test.js",
            f"{self.header}for (const row of ['one', 'two']) test(`row ${{row}}`, () => {{ {body} }});",
        )

    def write_unloadable(self, project, unit):
        project.write(f"{unit}.test.js", "throw new Error('cannot be loaded');")

    skip = "// Skipped."


class Jest(_JavaScript):
    name = "jest"
    header = "const fs = require('fs');\njest.retryTimes(2);\n"
    nothing = ("--", "-t", "nothing")

    def prepare(self, project):
        node_packages.link_packages(project.path, node_packages.JEST)
        config = {"transform": {}, "watchman": False, "testTimeout": 999_000}
        project.write("package.json", json.dumps({"jest": config}))


class Vitest(_JavaScript):
    name = "vitest"
    header = "import fs from 'node:fs';\nimport {afterAll, test} from 'vitest';\n"
    nothing = ("--", "-t", "nothing")

    def prepare(self, project):
        node_packages.link_packages(project.path, node_packages.VITEST)
        project.write("vitest.config.mjs", "export default {cacheDir: '.cache', test: {retry: 2, testTimeout: 0}};")


class Playwright(_JavaScript):
    name = "playwright"
    header = "const fs = require('fs');\nconst {test} = require('@playwright/test');\n"
    after_all = "test.afterAll"
    nothing = ("--", "--grep", "nothing")

    def prepare(self, project):
        node_packages.link_packages(project.path, node_packages.PLAYWRIGHT)
        project.write("playwright.config.js", "module.exports = {retries: 2, timeout: 0};")
