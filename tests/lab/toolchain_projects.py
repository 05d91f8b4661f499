"""A small project for each toolchain. Each builds and tests itself without a package registry."""

from typing import NamedTuple


class Project(NamedTuple):
    # What the lab's channel must hold, each list solved alone.
    conda_specs: list[list[str]]
    files: dict[str, str]
    script: str
    expected_output: str


_JAVA_MAIN = """public class Main { public static void main(String[] arguments) {
    System.out.println("java " + Runtime.version().feature()); } }"""

PROJECTS = {
    "go": Project(
        [["go 1.24.*"]],
        {
            ".go-version": "1.24\n",
            "go.mod": "module lab.test/answer\ngo 1.21\ntoolchain go1.99.0\n",
            "main.go": """package main
// int get_answer(void) { return 42; }
import "C"
func getAnswer() int { return int(C.get_answer()) }
func main() { println("cgo", getAnswer()) }
""",
            "main_test.go": """package main
import "testing"
func TestAnswer(t *testing.T) { if getAnswer() != 42 { t.Fail() } }
""",
        },
        "go test -vet=off >&2; go install; cd /; answer 2>&1",
        "cgo 42\n",
    ),
    "rust": Project(
        [["rust ==1.85.1", "rust-std-wasm32-unknown-unknown ==1.85.1"]],
        {
            "rust-toolchain.toml": '[toolchain]\nchannel = "1.85.1"\ncomponents = ["clippy"]\n'
            'targets = ["wasm32-unknown-unknown"]\n',
            "Cargo.toml": '[package]\nname = "greeter"\nversion = "0.1.0"\nedition = "2021"\n',
            "src/main.rs": 'fn main() { println!("rust {}", 6 * 7) }\n'
            '#[test] fn parses() { assert_eq!("42".parse(), Ok(42)) }\n',
        },
        """cargo test >&2; cargo clippy; cargo fmt; cargo build --target wasm32-unknown-unknown
        cargo install --path .; greeter; cargo +1.85 --version | cut -c-12""",
        "rust 42\ncargo 1.85.1\n",
    ),
    "java": Project(
        [["openjdk 17.*", "maven 3.9.*"], ["openjdk 17.*", "gradle 8.*"]],
        {
            "pom.xml": "<project><properties><java.version>17</java.version>"
            "</properties></project>",
            "settings.gradle": "rootProject.name = 'app'\n",
            "build.gradle": """plugins { id 'application' }
java { toolchain { languageVersion = JavaLanguageVersion.of(17) } }
application { mainClass = 'Main' }
""",
            "src/main/java/Main.java": _JAVA_MAIN,
        },
        """gradle --offline --no-daemon --quiet run
        mvn --version | grep -o 'Java version: 17'
        # As older Maven wrappers derive JAVA_HOME.
        export JAVA_HOME=$(dirname "$(dirname "$(readlink -f "$(which javac)")")")
        "$JAVA_HOME/bin/java" src/main/java/Main.java""",
        "java 17\nJava version: 17\njava 17\n",
    ),
    "ruby": Project(
        [["ruby 3.4.*"]],
        {
            ".ruby-version": "3.4.99\n",
            "Gemfile": 'ruby "3.4.99"\ngem "native"\n',
            "native.gemspec": """Gem::Specification.new("native", "1.0") do |s|
  s.summary = s.author = "Lab"
  s.files = ["ext/native.c"]
  s.extensions = ["ext/extconf.rb"]
  s.executables = ["native"]
end
""",
            "ext/extconf.rb": 'require "mkmf"\ncreate_makefile "native"\n',
            "ext/native.c": """#include <ruby.h>
void Init_native(void) { rb_define_global_const("ANSWER", INT2NUM(42)); }
""",
            "bin/native": '#!/usr/bin/env ruby\nrequire "native"\nputs "gem #{ANSWER}"\n',
        },
        """gem build >&2; gem install --local --no-document native-1.0.gem >&2; native
        bundle install --local >&2; bundle exec native""",
        "gem 42\ngem 42\n",
    ),
    "php": Project(
        [["php 8.5.*"]],
        {
            "composer.json": '{"require": {"php": "~8.5.0"}}',
            "main.php": '<?php echo mb_strtoupper("php "), PHP_MINOR_VERSION, "\\n";',
        },
        "php main.php",
        "PHP 5\n",
    ),
    "dotnet": Project(
        [["dotnet 8.*"]],
        {
            "global.json": '{"sdk": {"version": "8.0.999"}}',
            "nuget.config": "<configuration><packageSources><clear/>"
            "</packageSources></configuration>",
            "printer.csproj": """<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>
<OutputType>Exe</OutputType><TargetFramework>net8.0</TargetFramework><PackAsTool>true</PackAsTool>
</PropertyGroup></Project>""",
            "Program.cs": 'System.Console.WriteLine($"dotnet {System.Environment.Version.Major}");',
        },
        """dotnet run; dotnet pack --disable-build-servers --output feed >&2
        dotnet tool install --global --add-source feed printer >&2; cd /; printer""",
        "dotnet 8\ndotnet 8\n",
    ),
    "deno": Project(
        [["deno 2.*"]],
        {
            "deno.json": "{}",
            "main.ts": 'const answer: number = 42;\nconsole.log("deno", `${answer}`);\n',
            "main_test.ts": 'Deno.test("imports", async () => { await import("./main.ts"); });\n',
        },
        "deno test >&2; deno install --global --name hello main.ts >&2; hello",
        "deno 42\n",
    ),
}


def write_project(project, directory):
    for name, text in project.files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
