"""Debian's own packages, served from the lab, and Playwright's own driver."""

import shlex
import zipfile
from pathlib import Path

import playwright
import pytest

from clide.catalog.packages import load_package_catalog
from tests.lab.debian_repository import DebianRepository

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
PACKAGES = [
    *("postgresql", "redis-server", "libpq-dev", "libyaml-dev", "pkgconf", "cmake", "graphviz"),
    *("chromium", "chromium-headless-shell", *load_package_catalog().chromium_libraries),
]
PLAYWRIGHT = "/opt/driver/node /opt/driver/package/cli.js"
CMAKE_PROJECT = """cmake_minimum_required(VERSION 3.20)
project(client C)
find_package(PostgreSQL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
add_executable(client client.c)
target_link_libraries(client PostgreSQL::PostgreSQL PkgConfig::YAML)"""
CLIENT_SOURCE = """#include <libpq-fe.h>
#include <yaml.h>
int main(void) { printf("%d %.2s", PQlibVersion() > 170000, yaml_get_version_string()); }"""
BROWSER_SCRIPT = """
const server = require("http").createServer((_, response) => {
  response.setHeader("Content-Type", "text/html");
  response.end("<button onclick='this.textContent = 6 * 7'>Compute</button>");
}).listen(0, "127.0.0.1", async () => {
  for (const channel of [undefined, "chrome"]) {
    const browser = await require("/opt/driver/package").chromium.launch({ channel });
    const page = await browser.newPage();
    await page.goto(`http://127.0.0.1:${server.address().port}/`);
    await page.click("button");
    console.log(await page.textContent("button"));
    await browser.close();
  }
  server.close();
});"""


@pytest.fixture(scope="module")
def box(open_checkout):
    driver = Path(playwright.__file__).with_name("driver")
    service = {"volumes": [f"{driver}:/opt/driver:ro"]}
    with open_checkout({"CLIDE_ALLOWED_HOSTS": "allowed.test"}, service) as box:
        yield box.up("web")


@pytest.fixture(scope="module")
def run_script(lab, box, request):
    repository = DebianRepository(lab, "real-debian")
    repository.add_real_packages(PACKAGES, request.config.cache.mkdir("debian-packages"))
    repository.publish_index()

    def check_output(script):
        result = box.run_as_agent(f"set -e; {repository.configure_box(box)}; cd; {script}")
        assert result.succeeded, result.stdout + result.stderr
        return result.stdout

    return check_output


def test_printed_commands_start_both_servers_after_a_restart(box, run_script):
    lines = run_script("clide install postgres redis").splitlines()
    start_commands = [line.partition("box: ")[2] for line in lines if "To start" in line]
    box.run_compose("restart", "web")
    box.wait_until_healthy()
    run_script("\n".join(start_commands))
    assert run_script("psql -Atc 'select 6 * 7'; redis-cli incr count") == "42\n1\n"


def test_cmake_and_pkg_config_install_themselves_and_find_libraries(run_script):
    output = run_script(f"""sudo apt-get install -y libpq-dev libyaml-dev >&2; cd $(mktemp -d)
        echo {shlex.quote(CMAKE_PROJECT)} >CMakeLists.txt
        echo {shlex.quote(CLIENT_SOURCE)} >client.c
        (cmake -B build && cmake --build build) >&2; build/client""")
    assert output == "1 0."


def test_tool_finds_its_plugins(run_script):
    output = run_script("clide install graphviz >&2; echo 'digraph { a -> b }' | dot -Tsvg 2>&1")
    assert output.startswith("<?xml")
    assert "<title>a&#45;&gt;b</title>" in output


def test_playwrights_own_download_gets_its_libraries(lab, run_script):
    environment = "export PLAYWRIGHT_BROWSERS_PATH=~/downloaded"
    environment += " PLAYWRIGHT_DOWNLOAD_HOST=https://allowed.test/files"
    install_command = f"{environment}; {PLAYWRIGHT} install chromium --no-shell"
    url = run_script(f"{install_command} --dry-run | grep -om1 'https://.*zip'").strip()
    archive_path = lab.directory / url.removeprefix("https://allowed.test/")
    archive_path.parent.mkdir(parents=True)
    with zipfile.ZipFile(archive_path, "w") as archive:
        script = "#!/usr/bin/python3\nimport ctypes\nprint(ctypes.CDLL('libnss3.so')._name)\n"
        archive.writestr(f"{archive_path.stem}/chrome", script)
    output = run_script(f"{install_command} >&2; ~/downloaded/chromium-*/*/chrome")
    assert output == "libnss3.so\n"


def test_playwright_drives_debians_chromium_if_its_download_fails(run_script):
    run_script(f"PLAYWRIGHT_DOWNLOAD_HOST=https://unlisted.test {PLAYWRIGHT} install chromium")
    assert run_script(f"node -e {shlex.quote(BROWSER_SCRIPT)}") == "42\n42\n"
