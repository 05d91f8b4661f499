import os

import pytest

from clide.agent import ecosystem_reader


@pytest.fixture
def scan_files(tmp_path):
    def write_and_scan(contents_by_path):
        for path, content in contents_by_path.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_bytes(content.encode() if isinstance(content, str) else content)
        return dict(ecosystem_reader.list_ecosystems(str(tmp_path)))

    return write_and_scan


def test_monorepo_has_each_preset_with_its_shallowest_file(scan_files):
    paths = ["a/b/c/Cargo.toml", "z/Cargo.toml", "api/App.csproj", "jvm/build.gradle.kts"]
    assert scan_files(dict.fromkeys(paths, "")) == {
        "@rust": "z/Cargo.toml",
        "@nuget": "api/App.csproj",
        "@maven": "jvm/build.gradle.kts",
    }


def test_installed_and_hidden_directories_are_skipped(scan_files):
    paths = ["node_modules/a/Cargo.toml", "vendor/a/Gemfile", ".cache/go.mod", "env/pyvenv.cfg"]
    assert scan_files(dict.fromkeys([*paths, "env/lib/pom.xml"], "")) == {}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("package-lock.json", '{"node_modules/a/node_modules/cypress": {}}', ["@cypress"]),
        ("package-lock.json", '{"peerDependencies": {"cypress": "*"}}', []),
        ("yarn.lock", '"@sentry/cli@^2":\r\n  dependencies:\r\n    prisma "1"\r\n', ["@sentry"]),
        ("pnpm-lock.yaml", "packages:\n  '@playwright/test@1.50.0':\n", ["@playwright"]),
        ("package.json", '{"playwright-chromium": "^1.50.0"}', ["@node", "@playwright"]),
        ("bun.lock", '"prisma": ["prisma@6.0.0", "", {}]', ["@prisma"]),
        ("package.json", '\ufeff{"devDependencies":{"prisma":"6",}}', ["@node", "@prisma"]),
        ("package.json", '{"keywords": ["prisma"], "name": "cypress"}', ["@node"]),
        ("requirements.txt", "Sentence_Transformers\r\n".encode("utf-16"), ["@huggingface"]),
        ("dev-requirements.txt", "# torch\nplaywright>=1  # browser\n", ["@playwright"]),
        ("pyproject.toml", 'dependencies = ["torch[cpu] >=2", "torchx"]', ["@pytorch"]),
        ("pyproject.toml", 'description = "Like transformers"', []),
        ("uv.lock", '[[package]]\nname = "huggingface-hub"\n', ["@huggingface"]),
    ],
)
def test_dependency_selects_its_preset(scan_files, name, content, expected):
    assert list(scan_files({name: content})) == expected


def test_go_modules_come_from_requirements_replacements_and_sums(scan_files):
    go_mod = """module own.test/app\r
        require one.test/A v1.0.0 // comment.test/x v1.0.0\r
        require (\r\n\t"two.test/b/v2" v2.0.0\r\n)\r
        replace old.test/c => three.test/c v0.1.0\r
        replace local.test/d => ../d\r
    """
    modules = scan_files({"go.mod": go_mod, "tools/go.sum": "four.test/e v1.0.0/go.mod h1:a=\n"})
    assert modules == {
        **dict.fromkeys(["@go", "one.test/A", "two.test/b/v2", "three.test/c"], "go.mod"),
        "four.test/e": "tools/go.sum",
    }


def test_fifo_and_symlink_loop_do_not_block_the_scan(scan_files, tmp_path):
    os.mkfifo(tmp_path / "go.sum")
    (tmp_path / "loop").symlink_to(".")
    (tmp_path / "yarn.lock").symlink_to("/dev/zero")
    assert scan_files({"Gemfile": ""}) == {"@ruby": "Gemfile"}


def test_directory_limit_leaves_out_the_deepest(scan_files, monkeypatch):
    monkeypatch.setattr(ecosystem_reader, "MAX_DIRECTORY_COUNT", 3)
    assert scan_files({"a/b/go.mod": "", "z/Gemfile": ""}) == {"@ruby": "z/Gemfile"}


def test_format_path_removes_markup_and_keeps_the_end():
    assert ecosystem_reader.format_path("a b\n`c`/go.mod") == "a?b??c?/go.mod"
    assert ecosystem_reader.format_path("a/" * 50 + "go.mod") == "..." + "/a" * 25 + "/go.mod"
