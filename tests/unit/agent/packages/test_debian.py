from clide.agent.packages import debian


def test_alternatives_are_evaluated_without_running_other_commands(tmp_path):
    script = tmp_path / "postinst"
    script.write_text("""#!/bin/sh
set -e
. /usr/share/debconf/confmodule
touch marker
[ "$1" = configure ] || exit 0
for name in a b; do
    update-alternatives --quiet --install /usr/bin/$name $name /usr/bin/$name-1 10 \\
        --slave /bin/x$name x$name /bin/x-1 >/dev/null
done
""")
    assert debian.list_alternatives(script) == [
        ("/usr/bin/a", "/usr/bin/a-1"),
        ("/bin/xa", "/bin/x-1"),
        ("/usr/bin/b", "/usr/bin/b-1"),
        ("/bin/xb", "/bin/x-1"),
    ]
    assert list(tmp_path.iterdir()) == [script]
