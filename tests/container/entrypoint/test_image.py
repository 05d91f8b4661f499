"""What the image's build does in advance, so that no start repeats it."""

from clide.runtime import paths
from scripts.lab_images import BOX_IMAGE

LOAD_TEMPLATES_WITHOUT_COMPILER = """
import jinja2
from firewall.common import templating

del jinja2.Environment.compile
for package in ("entrypoint", "firewall"):
    environment = templating._get_environment(package)
    print(*(environment.get_template(name).name for name in environment.list_templates()))
"""


def test_every_template_is_precompiled(lab):
    output = lab.docker.containers.run(
        BOX_IMAGE,
        entrypoint=[str(paths.PYTHON), "-I", "-c", LOAD_TEMPLATES_WITHOUT_COMPILER],
        network="none",
        remove=True,
    )
    assert {"banner.j2", "rules.j2", "gateway/haproxy.cfg.j2"} <= set(output.decode().split())
