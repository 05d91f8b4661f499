"""Each toolchain's version files, read as the resolver reads them."""

import json

import pytest

from clide.agent.toolchains import version_files, versions
from clide.agent.toolchains.model import Requirement
from clide.catalog.toolchains import describe_tool, find_toolchain
from clide.util.errors import InvalidInputError, TooLargeError

GRADLE_WRAPPER = "gradle/wrapper/gradle-wrapper.properties"
MAVEN_WRAPPER = ".mvn/wrapper/maven-wrapper.properties"


def render_pom(properties="", plugin=""):
    return f"<project>\n<properties>\n{properties}\n</properties>\n{plugin}\n</project>\n"


def render_gradle_wrapper(version):
    return f"distributionUrl=https\\://gradle.test/distributions/gradle-{version}-bin.zip\n"


def render_composer(constraint):
    return json.dumps({"require": {"php": constraint}}, indent=2)


def render_global_json(version, policy=None):
    return json.dumps({"sdk": {"version": version} | ({"rollForward": policy} if policy else {})})


def render_project(frameworks):
    return f"<Project>\n<TargetFrameworks>{frameworks}</TargetFrameworks>\n</Project>\n"


CASES = [
    ("go", "go.mod", "module m\n\ngo 1.21 // minimum\n", ">=1.21"),
    ("go", "go.mod", "module m\ngo 1.21.0\ntoolchain go1.22.3\n", ">=1.22.3"),
    ("go", "go.mod", "module m\ngo 1.23rc1\ntoolchain default\n", ">=1.23"),
    ("go", "go.mod", "module m\n// go 1.30\nrequire (\n\tgo.test/x v1.0.0\n)\n", None),
    ("go", "go.work", "go 1.22\nuse ./a\n", ">=1.22"),
    ("go", ".go-version", "1.22.3\n", "1.22.3.*"),
    ("go", ".tool-versions", "# pins\nnodejs 20\ngolang 1.22.3 1.21.0 # two\n", "1.22.3.*"),
    ("go", ".tool-versions", "golang system\n", None),
    ("go", "mise.toml", '[tools]\ngo = "1.22"\n', "1.22.*"),
    ("go", ".mise.toml", '[tools]\n"core:go" = ["prefix:1.20", "1.22"]\n', "1.20.*"),
    ("go", ".config/mise/config.toml", '[tools]\ngo = { version = "latest" }\n', "*"),
    ("go", ".config/mise/conf.d/go.toml", '[tools.go]\nversion = "1.24.1"\n', "1.24.1.*"),
    ("terraform", "mise.toml", '[tools]\n"aqua:hashicorp/terraform" = "1.5"\n', "1.5.*"),
    ("rust", "Cargo.toml", '[package]\nrust-version = "1.74"\n', ">=1.74"),
    ("rust", "Cargo.toml", '[workspace.package]\nrust-version = "1.80.1"\n', ">=1.80.1"),
    ("rust", "Cargo.toml", "[package]\nrust-version.workspace = true\n", None),
    ("rust", "rust-toolchain", "1.75.0\n", "1.75.0.*"),
    ("rust", "rust-toolchain", '[toolchain]\nchannel = "1.75"\n', "1.75.*"),
    ("rust", "rust-toolchain.toml", '[toolchain]\nchannel = "nightly-2025-01-01"\n', "*"),
    ("rust", "rust-toolchain", "1.80-x86_64-unknown-linux-gnu\n", "1.80.*"),
    ("java", ".java-version", "1.8\n", "8.*"),
    ("java", ".java-version", "openjdk64-11.0.2\n", "11.*"),
    ("java", ".sdkmanrc", "# java=8\njava=21.0.1-tem\nmaven=3.9.6\n", "21.*"),
    ("java", ".sdkmanrc", "java=22.3.r17-grl\n", "17.*"),
    ("java", ".tool-versions", "java temurin-17.0.9+9\n", "17.*"),
    ("java", ".tool-versions", "java graalvm-22.3.1+java11\n", "11.*"),
    ("java", "pom.xml", render_pom("<java.version>17</java.version>"), "17.*"),
    ("java", "pom.xml", render_pom("<maven.compiler.source>1.7</maven.compiler.source>"), "8.*"),
    ("java", "pom.xml", render_pom("<maven.compiler.release>8</maven.compiler.release>"), "11.*"),
    ("java", "pom.xml", render_pom("<jdk>19</jdk>", "<release>${jdk}</release>"), "21.*"),
    ("java", "pom.xml", render_pom("<!-- <java.version>11</java.version> -->"), None),
    (
        "java",
        "pom.xml",
        render_pom(
            "<java.version>8</java.version>",
            "<requireJavaVersion>\n<version>[17,)</version>\n</requireJavaVersion>",
        ),
        "17.*",
    ),
    ("java", "build.gradle", "sourceCompatibility = '1.8'\n", "8.*"),
    ("java", "build.gradle", "java { sourceCompatibility JavaVersion.VERSION_11 }\n", "11.*"),
    ("java", "build.gradle.kts", "// jvmToolchain(8)\nJavaLanguageVersion.of(22)\n", "22.*"),
    ("java", GRADLE_WRAPPER, render_gradle_wrapper("6.9.4"), "11.*"),
    ("java", "gradle/gradle-daemon-jvm.properties", "toolchainVersion=21\n", "21.*"),
    ("gradle", GRADLE_WRAPPER, render_gradle_wrapper("8.14.3"), "8.14.3.*"),
    (
        "maven",
        MAVEN_WRAPPER,
        "distributionUrl=https://m.test/apache-maven-3.9.9-bin.zip",
        "3.9.9.*",
    ),
    ("maven", ".sdkmanrc", "java=21.0.1-tem\nmaven=3.9.6\n", "3.9.6.*"),
    ("ruby", ".ruby-version", "ruby-3.2.2\n", "3.2.2.*"),
    ("ruby", ".ruby-version", "2.7.8-p225\n", "2.7.8.*"),
    ("ruby", "Gemfile", "# ruby '2.0'\nruby '3.3.1', patchlevel: '55'\n", "3.3.1.*"),
    ("ruby", "Gemfile", 'ruby "~> 3.2.1"\n', ">=3.2.1,3.2.*"),
    ("ruby", "Gemfile", 'ruby ">= 3.1", "< 3.4"\n', ">=3.1,<3.4"),
    ("ruby", "Gemfile", 'ruby file: ".ruby-version"\n', None),
    ("ruby", "a.gemspec", '  s.required_ruby_version = Gem::Requirement.new(">= 2.7")\n', ">=2.7"),
    ("php", ".php-version", "8.3\n", "8.3.*"),
    ("php", "composer.json", render_composer("^7.4 || ~8.1.0"), ">=7.4,7.*|>=8.1.0,8.1.*"),
    ("php", "composer.json", render_composer(">= 8.1 <8.4"), ">=8.1,<8.4"),
    ("php", "composer.json", render_composer("8.2.*"), "8.2.*"),
    ("php", "composer.json", render_composer("8.1 - 8.3"), ">=8.1,(<=8.3|8.3.*)"),
    ("php", "composer.json", "{}", None),
    ("dotnet", "global.json", render_global_json("8.0.204"), ">=8.0.204,<8.0.300"),
    ("dotnet", "global.json", render_global_json("8.0.100", "latestFeature"), ">=8.0.100,8.0.*"),
    ("dotnet", "global.json", render_global_json("8.0.100", "latestMajor"), ">=8.0.100"),
    ("dotnet", "global.json", render_global_json("8.0.100", "disable"), "8.0.100.*"),
    ("dotnet", "global.json", '{"sdk": {\n// "version": "6.0.100"\n},}', None),
    ("dotnet", "a.csproj", render_project("net48;netstandard2.0;net8.0;net10.0-windows"), "10.0.*"),
    ("dotnet", "a.fsproj", render_project("netstandard2.0"), None),
    ("deno", ".dvmrc", "v2.1.4\n", "2.1.4.*"),
    ("deno", "deno.json", "{}", None),
]
ENCODERS = {
    "plain": str.encode,
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "trailing-space": lambda text: ("\n" + text.replace("\n", " \t\n")).encode(),
}


@pytest.fixture
def find_requirement(tmp_path, monkeypatch):
    monkeypatch.delenv("RUSTUP_TOOLCHAIN", raising=False)

    def write_files_and_find(name, files, directory=".", encode=str.encode):
        for path, text in files.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_bytes(encode(text))
        toolchain = find_toolchain(name) or describe_tool(name)
        paths = version_files.find_files(toolchain, tmp_path / directory)
        return version_files.find_requirement(toolchain, paths)

    return write_files_and_find


@pytest.mark.parametrize(("name", "path", "text", "expected_spec"), CASES)
def test_version_file_gives_the_spec_in_every_encoding(
    find_requirement, name, path, text, expected_spec
):
    for encoding, encode in ENCODERS.items():
        requirement = find_requirement(name, {path: text}, encode=encode)
        assert (requirement and requirement.spec) == expected_spec, encoding
    # Raises if the spec is malformed.
    assert versions.filter_versions(expected_spec or "*", []) == []


def test_nearest_manifest_wins_in_a_monorepo(find_requirement):
    files = {"go.mod": "go 1.24\n", "old/go.mod": "go 1.19\n"}
    assert find_requirement("go", files, "old/cmd").spec == ">=1.19"
    assert find_requirement("go", files, "other").spec == ">=1.24"
    assert find_requirement("go", {"go.work": "go 1.25\n"}, "old").spec == ">=1.25"


def test_pin_in_a_parent_directory_beats_a_nearer_manifest(find_requirement):
    files = {".java-version": "21\n", "app/pom.xml": render_pom("<java.version>17</java.version>")}
    assert find_requirement("java", files, "app") == Requirement("21.*")


def test_local_mise_file_beats_the_shared_files(find_requirement):
    files = {".tool-versions": "go 1.20\n", "mise.toml": 'tools.go = "1.21"\n'}
    assert find_requirement("go", files).spec == "1.21.*"
    assert find_requirement("go", {"mise.local.toml": 'tools.go = "1.22"\n'}).spec == "1.22.*"


def test_gradle_9_raises_the_jdk_to_17(find_requirement):
    files = {"build.gradle": "sourceCompatibility = 11", GRADLE_WRAPPER: render_gradle_wrapper(9.1)}
    assert find_requirement("java", files).spec == "17.*"


def test_rust_components_and_targets_become_packages(find_requirement):
    text = '[toolchain]\ncomponents = ["clippy", "rust-src"]\ntargets = ["wasm32-wasip1"]\n'
    assert find_requirement("rust", {"rust-toolchain.toml": text}) == Requirement(
        "*", packages=("rust-src =={version}", "rust-std-wasm32-wasip1 =={version}")
    )


def test_rustup_toolchain_variable_beats_the_file(find_requirement, monkeypatch):
    monkeypatch.setenv("RUSTUP_TOOLCHAIN", "1.70")
    assert find_requirement("rust", {"rust-toolchain": "1.80"}).spec == "1.70.*"


@pytest.mark.parametrize(
    ("name", "path", "text", "cause"),
    [
        ("go", ".go-version", "$(id)\x1b", '"$(id)\\x1b" is not a version'),
        ("go", "mise.toml", "tools = 1", "`tools` is not a table"),
        ("ruby", ".ruby-version", "jruby-9.4", '"jruby-9.4" is not a version'),
        ("java", ".java-version", "temurin", "is not a Java version"),
        ("rust", "rust-toolchain.toml", '[toolchain]\ntargets = ["{x}"]', "not a list of names"),
    ],
)
def test_malformed_pin_names_the_file_and_the_cause(find_requirement, name, path, text, cause):
    with pytest.raises(InvalidInputError) as error:
        find_requirement(name, {path: text})
    assert path in str(error.value)
    assert cause in str(error.value)


@pytest.mark.parametrize(("name", "path"), [("rust", "Cargo.toml"), ("php", "composer.json")])
def test_malformed_manifest_is_left_for_the_tool_to_report(find_requirement, name, path):
    assert find_requirement(name, {path: "<<<<<<< HEAD\n"}) is None


def test_oversized_file_is_rejected(find_requirement):
    with pytest.raises(TooLargeError, match="exceeds 4 MiB"):
        find_requirement("go", {".go-version": " " * (version_files.MAX_FILE_BYTES + 1)})
