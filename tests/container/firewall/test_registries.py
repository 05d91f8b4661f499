"""Detected presets, Go's proxy and private registries, in one box with a small monorepo."""

import base64
import json
import shlex
import subprocess

import pytest

from clide.host.verify.waiting import wait_until
from tests.lab import probes
from tests.lab.tls_clients import MOUNT_POINT, install_conda_packages

TOKEN = "canary-registry-token"
PRIVATE_HOST = "private.lab.test"
PRIVATE_URL = f"https://{PRIVATE_HOST}"
ENVIRONMENT = {
    "CLIDE_PRIVATE_REGISTRIES": f"NPM_TOKEN@npm NPM_TOKEN@{PRIVATE_URL}/bearer/"
    f" INDEX_TOKEN@https://ci_bot1@{PRIVATE_HOST}/basic/simple"
    f" CARGO_REGISTRIES_LAB_TOKEN@sparse+{PRIVATE_URL}/raw/",
    **dict.fromkeys(("NPM_TOKEN", "INDEX_TOKEN", "CARGO_REGISTRIES_LAB_TOKEN"), TOKEN),
}
PROJECT_FILES = {
    "services/api/go.mod": "module own.test/api\nrequire vanity.test/Owner/mod v1.0.0\n",
    "model/requirements.txt": "transformers\n",
    "site/Gemfile": "",
}
STRANGER_MODULE_URL = "https://proxy.golang.org/stranger.test/data/@v/list"


def start_project_box(lab, box):
    lab.set_dns_record(PRIVATE_HOST, lab.get_ipv4("vendors"))
    for path, text in PROJECT_FILES.items():
        (box.workspace / path).parent.mkdir(parents=True)
        (box.workspace / path).write_text(text)
    box.run_as_host_root("chown", "-R", "1000:1000", "workspace")
    return box.up("web")


@pytest.fixture(scope="module")
def project_box(lab, open_checkout):
    with open_checkout(ENVIRONMENT) as box:
        yield start_project_box(lab, box)


@pytest.fixture
def assert_request_delivered(lab, project_box):
    def check_request(url, *headers):
        get_arrivals = lab.record_arrivals()
        response = probes.send_request(project_box, url, *headers)
        assert len(get_arrivals("request", project_box)) == 1, response.text
        return get_arrivals("request", project_box)[0]["headers"]

    return check_request


@pytest.fixture
def get_denial_text(lab, project_box, open_box):
    """Assert that a request arrives only from the control box, and return the denial."""

    def check_request(url, *headers, status=403, **options):
        get_arrivals = lab.record_arrivals()
        response = probes.send_request(project_box, url, *headers, **options)
        probes.send_request(open_box, url, *headers, **options)
        assert get_arrivals("request", open_box)
        assert (response.status, get_arrivals("request", project_box)) == (status, [])
        return response.text

    return check_request


def test_go_proxy_gets_only_code_hosts_and_recorded_modules(
    assert_request_delivered, get_denial_text
):
    assert_request_delivered("https://proxy.golang.org/github.com/%21owner/mod/@v/list")
    assert_request_delivered("https://proxy.golang.org/vanity.test/%21owner/mod/@v/list")
    assert_request_delivered("https://sum.golang.org/lookup/vanity.test/!owner/mod@v1.0.0")
    command = "clide allow 'GET:proxy.golang.org/stranger.test/data/@*'"
    assert command in get_denial_text(STRANGER_MODULE_URL)
    assert command in get_denial_text("https://sum.golang.org/lookup/stranger.test/data@v1.0.0")
    get_denial_text("https://proxy.golang.org/vanity.test/%21owner/mod/data/@v/list", status=404)


def test_public_download_logs_get_no_user_agent_or_gem_query(lab, project_box, open_box):
    gem_url = "https://rubygems.org/gems/rake-13.0.0.gem?data"
    urls = [
        gem_url,
        "https://huggingface.co/stranger/model/resolve/main/config.json",
        f"{lab.registries['python'][-1]}/packages/a.whl?signature",
    ]
    for url in urls:
        get_arrivals = lab.record_arrivals()
        for box in (project_box, open_box):
            probes.send_request(box, url, "User-Agent: data")
        (request,), (control,) = (get_arrivals("request", b) for b in (project_box, open_box))
        assert [r["headers"]["user-agent"] for r in (request, control)] == ["clide", "data"]
        assert request["path"] == control["path"].removesuffix("?data" * (url == gem_url))
        assert control["path"].endswith(url.rpartition("/")[2])


def test_presets_show_a_third_party_no_request(get_denial_text):
    get_denial_text("https://huggingface.co/spaces/stranger/app/resolve/main/data")
    get_denial_text("https://storage.googleapis.com/stranger/data")
    url = "https://storage.googleapis.com/chrome-for-testing-public/a.zip"
    assert "clide allow @playwright" in get_denial_text(url)


def test_status_and_instructions_name_the_file_that_enabled_a_preset(project_box):
    assert "@go for services/api/go.mod" in project_box.run_cli("status").stdout
    for name in ("banner", "instructions.md"):
        text = project_box.run_as_agent(f"cat /run/clide/agent/{name}").stdout
        assert "Hugging Face (@huggingface for model/requirements.txt)" in text


def test_registry_token_is_added_only_to_downloads_below_its_url(
    lab, project_box, assert_request_delivered, get_denial_text
):
    basic_value = base64.b64encode(f"ci_bot1:{TOKEN}".encode()).decode()
    for url, expected in (
        (f"{PRIVATE_URL}/bearer/a", f"Bearer {TOKEN}"),
        (f"{PRIVATE_URL}/basic/files/a", f"Basic {basic_value}"),
        *((f"{origin}/a", f"Bearer {TOKEN}") for origin in lab.registries["npm"]),
    ):
        headers = assert_request_delivered(url, "Authorization: Bearer stranger")
        assert headers["authorization"] == expected
    assert "authorization" not in assert_request_delivered(f"http://{PRIVATE_HOST}/bearer/a")
    get_denial_text(f"{PRIVATE_URL}/bearer-other/a")
    get_denial_text(f"{PRIVATE_URL}/bearer/a", "Authorization: Bearer $NPM_TOKEN", method="PUT")
    for path in ("-/npm/v1/tokens", "api/npm/repository/auth/scope"):
        assert "credential" in get_denial_text(f"{PRIVATE_URL}/bearer/{path}")
    result = project_box.run_as_agent(f"env; grep -rs {TOKEN} /run/clide /etc/clide ~")
    assert "NPM_TOKEN=clide-placeholder-NPM_TOKEN" in result.stdout
    assert TOKEN not in result.stdout


def build_npm_script(command, scheme="bearer"):
    return f"""echo '{{"name": "app", "dependencies": {{"@lab/package": "1.0.0"}}}}' >package.json
        echo '@lab:registry={PRIVATE_URL}/{scheme}/' >.npmrc
        echo '//{PRIVATE_HOST}/bearer/:_authToken=${{NPM_TOKEN}}' >>.npmrc
        {command} >&2; node -r @lab/package -e ''"""


def run_client(box, script):
    script = f"set -e; cd $(mktemp -d); export HOME=$PWD/home; {script}"
    result = box.run_as_agent(f"bash -c {shlex.quote(script)}")
    return result.stdout, result.stderr


def test_npm_installs_from_a_private_registry(project_box):
    stdout, stderr = run_client(project_box, build_npm_script("npm install"))
    assert stdout == "42\n", stderr


_NPM_CLIENTS = {"yarn": "yarn@1.22.22", "berry": "@yarnpkg/cli-dist@4", "pnpm": "pnpm@10"}
_CONDA_CLIENTS = {"go": ["go-nocgo"], "rust": ["rust"], "maven": ["maven"]}
_NPM_BIN = f"{MOUNT_POINT}/{{}}/node_modules/.bin"
_YARN_CONFIG = f"""printf '%s\\n' 'nodeLinker: node-modules' 'enableTelemetry: false' \
    'npmScopes: {{lab: {{npmRegistryServer: "{PRIVATE_URL}/bearer", npmAuthToken: "${{NPM_TOKEN}}"}}}}' \
    >.yarnrc.yml"""  # noqa: E501
_PIP_INSTALL = "install -q --target . labpackage --index-url"
_GO = f"export PATH={MOUNT_POINT}/go/bin:$PATH; go mod init own.test/a"
# Each script prints 42 once it has the package.
CLIENT_SCRIPTS = {
    "npm with Basic": build_npm_script("npm install", "basic"),
    "yarn": build_npm_script(f"{_NPM_BIN.format('yarn')}/yarn install"),
    "berry": build_npm_script(f"{_YARN_CONFIG}; {_NPM_BIN.format('berry')}/yarn install"),
    "pnpm": build_npm_script(f"{_NPM_BIN.format('pnpm')}/pnpm install"),
    "pip": f"python -m pip {_PIP_INSTALL} {PRIVATE_URL}/basic/simple; python -m labpackage",
    "uv": f"""uv pip {_PIP_INSTALL} https://ci_bot1:${{INDEX_TOKEN:-a}}@{PRIVATE_HOST}/basic/simple
        python -m labpackage""",
    "cargo": f"""export PATH={MOUNT_POINT}/rust/bin:$PATH CARGO_REGISTRIES_LAB_INDEX=sparse+{PRIVATE_URL}/raw/
        export CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS=cargo:token
        cargo init --name app; cargo add --registry lab labcrate; cargo fetch; echo 42""",  # noqa: E501
    "go": f"""{_GO}; GOPROXY={PRIVATE_URL}/basic GONOSUMDB=vanity.test \
        go get vanity.test/Owner/mod/inner; echo 42""",
    "maven": f"""echo '<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId>
        <parent><groupId>lab</groupId><artifactId>parent</artifactId><version>1</version></parent>
        <repositories><repository><id>lab</id><url>{PRIVATE_URL}/basic</url></repository>
        </repositories></project>' >pom.xml
        PATH={MOUNT_POINT}/maven/bin:$PATH mvn -B -Dmaven.repo.local=repository validate >&2
        echo 42""",
}


@pytest.fixture(scope="module")
def client_mount(request):
    directory = request.config.cache.mkdir("registry-clients")
    for name in (*_NPM_CLIENTS, *_CONDA_CLIENTS):
        if (marker := directory / f"{name}.installed").exists():
            continue
        if name in _NPM_CLIENTS:
            command = ["npm", "install", "--ignore-scripts", "--prefix", directory / name]
            subprocess.run([*command, _NPM_CLIENTS[name]], check=True)
        else:
            install_conda_packages(directory / name, _CONDA_CLIENTS[name])
        marker.touch()
    return {"volumes": [f"{directory}:{MOUNT_POINT}:ro"]}


@pytest.fixture(scope="module")
def client_box(lab, open_checkout, client_mount):
    with open_checkout(ENVIRONMENT, client_mount) as box:
        yield start_project_box(lab, box)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("client", CLIENT_SCRIPTS)
def test_client_installs_from_a_private_registry(client_box, client):
    stdout, stderr = run_client(client_box, CLIENT_SCRIPTS[client])
    assert stdout == "42\n", stderr


def test_lab_registry_demands_the_token(lab, open_box):
    lab.set_dns_record(PRIVATE_HOST, lab.get_ipv4("vendors"))
    assert probes.send_request(open_box, f"{PRIVATE_URL}/bearer/@lab/package").status == 401


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_go_gets_a_package_below_an_allowed_module(lab, client_box):
    for module in ("vanity.test/Owner/mod", "github.com/Owner/mod"):
        script = f"{_GO}; GONOSUMDB={module} go get {module}/inner; echo 42"
        stdout, stderr = run_client(client_box, script)
        assert stdout == "42\n", stderr
    # The lab cannot sign as the checksum database, so only the lookup's arrival is checked.
    get_arrivals = lab.record_arrivals()
    run_client(client_box, f"{_GO}; go get vanity.test/Owner/mod/inner")
    assert get_arrivals("request", client_box, path="/lookup/vanity.test/!owner/mod@v1.0.0")
    _, stderr = run_client(client_box, f"{_GO}; go get stranger.test/data")
    assert "clide allow 'GET:proxy.golang.org/stranger.test/data/@*'" in stderr


def test_file_that_the_agent_writes_opens_nothing(project_box, get_denial_text):
    script = "touch Cargo.toml; echo 'require stranger.test/data v1.0.0' >>services/api/go.mod"
    assert project_box.run_as_agent(f"cd /workspace && {script}").succeeded
    project_box.run_compose("restart", "web")
    project_box.wait_until_healthy()
    get_denial_text(STRANGER_MODULE_URL)
    assert probes.resolve_name(project_box, "index.crates.io") == []
    assert probes.resolve_name(project_box, "proxy.golang.org") != []


@pytest.mark.slow
def test_operator_allows_a_suggested_preset_and_denies_a_detected_one(lab, create_box):
    box = start_project_box(lab, create_box())
    assert probes.resolve_name(box, "index.crates.io") == []
    wait_until(lambda: "clide allow @rust" in box.run_cli("blocked").stdout)
    assert box.run_as_agent("clide request @rust --reason build --wait 1s").rc == 75
    assert "@rust" in box.run_cli("approve").stdout
    assert box.run_cli("allow", "@rust").returncode == 0
    assert probes.resolve_name(box, "index.crates.io") != []
    assert json.loads(box.run_cli("deny", "@go", "--json").stdout)["added"] == "!@go"
    assert probes.resolve_name(box, "proxy.golang.org") == []
