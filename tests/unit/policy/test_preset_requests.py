"""Checks each preset against the request URLs in its client's source or documentation."""

from functools import cache

import pytest

from clide.lib.denials.attempt import evaluate_attempt, parse_attempt
from clide.settings.model import Settings

# One request per line. The Gradle wrapper's redirect to GitHub relies on the built-in provider.
ALLOWED_REQUESTS = {
    "rust": """
        GET index.crates.io/config.json
        GET index.crates.io/3/s/syn
        GET index.crates.io/se/rd/serde
        GET static.crates.io/crates/serde/1.0.200/download
        GET crates.io/api/v1/crates/wasi/0.11.0+wasi-snapshot-preview1/download
        GET static.crates.io/crates/wasi/wasi-0.11.0%2Bwasi-snapshot-preview1.crate
        GET crates.io/api/v1/crates?q=serde&per_page=10
        GET sh.rustup.rs
        GET static.rust-lang.org/dist/channel-rust-stable.toml.sha256
        GET static.rust-lang.org/rustup/release-stable.toml
        GET static.rust-lang.org/rustup/dist/aarch64-unknown-linux-gnu/rustup-init
    """,
    "ruby": """
        HEAD index.rubygems.org/
        GET index.rubygems.org/versions
        GET index.rubygems.org/info/rack
        GET index.rubygems.org/api/v1/dependencies?gems=rack%2Crake
        GET index.rubygems.org/quick/Marshal.4.8/rack-3.1.8.gemspec.rz
        GET rubygems.org/specs.4.8.gz
        GET rubygems.org/latest_specs.4.8.gz
        GET rubygems.org/prerelease_specs.4.8.gz
        GET rubygems.org/gems/nokogiri-1.18.1-x86_64-linux-gnu.gem
        GET index.rubygems.org/gems/rack-3.1.8.gem
        GET http://rubygems.org/gems/rack-3.1.8.gem
    """,
    "maven": """
        GET repo.maven.apache.org/maven2/org/apache/maven/apache-maven/3.9.9/apache-maven-3.9.9-bin.zip
        GET repo.maven.apache.org/maven2/org/apache/maven/wrapper/maven-wrapper/3.3.2/maven-wrapper-3.3.2.jar
        HEAD repo1.maven.org/maven2/junit/junit/4.13.2/junit-4.13.2.pom
        GET services.gradle.org/distributions/gradle-9.0.0-bin.zip
        GET github.com/gradle/gradle-distributions/releases/download/v9.0.0/gradle-9.0.0-bin.zip
        GET services.gradle.org/distributions-snapshots/gradle-8.0-20221015221816+0000-bin.zip
        GET services.gradle.org/versions/current
        GET plugins.gradle.org/m2/org/jetbrains/kotlin/kotlin-gradle-plugin/2.2.20/kotlin-gradle-plugin-2.2.20.pom
        GET plugins-artifacts.gradle.org/org.jetbrains.kotlin/kotlin-gradle-plugin/2.2.20/b9c3fd2e/kotlin-gradle-plugin-2.2.20.pom
        GET dl.google.com/dl/android/maven2/com/android/tools/build/gradle/8.7.0/gradle-8.7.0.pom
    """,  # noqa: E501
    "deno": """
        GET jsr.io/@luca/flag/meta.json
        GET jsr.io/@luca/flag/1.0.0_meta.json
        GET jsr.io/@luca/flag/1.0.0/main.ts
        GET npm.jsr.io/@jsr/luca__flag
        GET npm.jsr.io/@jsr%2fluca__flag
        GET npm.jsr.io/~/5/@jsr/luca__flag/1.0.1.tgz
        GET deno.land/std/path/mod.ts
        GET deno.land/std@0.224.0/path/mod.ts
        GET deno.land/x/cliffy@v0.18.2/prompt/mod.ts
        GET cdn.deno.land/lume_init/meta/versions.json
        GET cdn.deno.land/yargs/versions/yargs-v16.2.1-deno/raw/deno.ts
        GET dl.deno.land/release/v2.1.4/denort-x86_64-unknown-linux-gnu.zip
    """,
    "nuget": """
        GET api.nuget.org/v3/index.json
        GET api.nuget.org/v3-flatcontainer/newtonsoft.json/index.json
        GET api.nuget.org/v3-flatcontainer/newtonsoft.json/13.0.3/newtonsoft.json.13.0.3.nupkg
        GET api.nuget.org/v3/registration5-gz-semver2/newtonsoft.json/index.json
        GET api.nuget.org/v3-index/repository-signatures/5.0.0/index.json
        GET api.nuget.org/v3/vulnerabilities/index.json
        GET azuresearch-usnc.nuget.org/query?q=json
        GET azuresearch-usnc.nuget.org/autocomplete?q=json
        GET azuresearch-ussc.nuget.org/autocomplete?id=Newtonsoft.Json
        GET www.nuget.org/api/v2/
        GET www.nuget.org/api/v2/FindPackagesById()?id='coverlet.msbuild'
        GET www.nuget.org/api/v2/Packages(Id='coverlet.msbuild',Version='2.6.2')
        GET www.nuget.org/api/v2/package/coverlet.msbuild/2.6.2
        GET globalcdn.nuget.org/packages/coverlet.msbuild.2.6.2.nupkg
        GET builds.dotnet.microsoft.com/dotnet/release-metadata/releases-index.json
    """,
    "pytorch": """
        GET download.pytorch.org/whl/cpu/torch/
        GET download.pytorch.org/whl/cu90/torch_stable.html
        GET download-r2.pytorch.org/whl/cpu/torch-2.9.0%2Bcpu-cp314-cp314-manylinux_2_28_x86_64.whl
        GET pypi.nvidia.com/nvidia-cublas/nvidia_cublas-13.1.1.3-py3-none-manylinux_2_27_x86_64.whl
        GET pypi.nvidia.com/cuda-bindings/
        GET download.pytorch.org/models/googlenet-1378be20.pth
        GET download.pytorch.org/torchaudio/models/hdemucs_high_trained.pt
    """,
    "sentry": """
        GET downloads.sentry-cdn.com/sentry-cli/2.39.1/sentry-cli-Linux-x86_64
        GET downloads.sentry-cdn.com/sentry-cli/2.39.1/sentry-cli-Linux-aarch64
    """,
}
# Writes, account routes, shared storage, and services that fetch or build on demand.
DENIED_REQUESTS = {
    "rust": """
        PUT crates.io/api/v1/crates/new
        DELETE crates.io/api/v1/crates/serde/1.0.200/yank
        GET crates.io/api/v1/me/tokens
        GET crates.io/api/private/session/authorize
    """,
    "ruby": """
        POST rubygems.org/api/v1/gems
        POST rubygems.org/api/v1/web_hooks/fire
        GET rubygems.org/api/v1/api_key
        GET rubygems.org/gems/rack/owners/confirm?token=a
        GET rubygems.org/gems/rack/owners/resend_confirmation
        GET index.rubygems.org/gems/rack/owners/resend_confirmation
        GET rubygems.org/gems/rack/owners/confirm%3F.gem
    """,
    "maven": """
        PUT repo.maven.apache.org/maven2/a/b/1/b-1.jar
        GET plugins.gradle.org/user/login
        GET jitpack.io/com/github/owner/repository/1/repository-1.pom
        POST scans-in.gradle.com/scans/publish
        GET dl.google.com/linux/linux_signing_key.pub
    """,
    "deno": """
        POST api.jsr.io/scopes/luca/packages/flag/versions/1.0.2
        GET jsr.io/api/user
        GET jsr.io/login
        GET apiland.deno.dev/v2/pages/mod/doc/oak/v12.0.0/mod.ts
        GET doc.deno.land/https:/stranger.test/mod.ts
        GET esm.sh/gh/owner/repository
    """,
    "nuget": """
        PUT www.nuget.org/api/v2/package/
        DELETE www.nuget.org/api/v2/package/Newtonsoft.Json/13.0.3
        GET www.nuget.org/api/v2/verifykey/Newtonsoft.Json/13.0.3
        GET www.nuget.org/packages/Newtonsoft.Json/13.0.3/ReportAbuse
        GET pkgs.dev.azure.com/stranger/_packaging/feed/nuget/v3/index.json
    """,
    "pytorch": """
        PUT download.pytorch.org/whl/cpu/a.whl
        POST pypi.nvidia.com/nvidia-cublas/
        GET pypi.nvidia.com/cudf-cu12/
        GET s3.amazonaws.com/stranger/data
    """,
    "sentry": """
        POST sentry.io/api/0/organizations/stranger/chunk-upload/
        GET o1.ingest.sentry.io/api/1/cron/job/key/
        GET downloads.sentry-cdn.com/relay/24.1.0/relay-Linux-x86_64
    """,
}


def list_cases(requests_by_preset):
    return [
        (preset, *line.split())
        for preset, lines in requests_by_preset.items()
        for line in lines.strip().splitlines()
    ]


@cache
def create_preset_policy(preset):
    return Settings.from_values({"CLIDE_ALLOWED_HOSTS": f"@{preset}"}).build_policy({})


def is_request_allowed(preset, method, url):
    return evaluate_attempt(create_preset_policy(preset), parse_attempt(url, method)).allowed


@pytest.mark.parametrize(("preset", "method", "url"), list_cases(ALLOWED_REQUESTS))
def test_preset_allows_client_request(preset, method, url):
    assert is_request_allowed(preset, method, url)


@pytest.mark.parametrize(("preset", "method", "url"), list_cases(DENIED_REQUESTS))
def test_preset_denies_request_outside_its_download_routes(preset, method, url):
    assert not is_request_allowed(preset, method, url)
