from contextlib import contextmanager

from clide.host.verify.waiting import wait_until


def edit_env_file(box, **changes):
    """Change .env, and wait until the box has applied or rejected the change."""
    previous_status = box.run_as_root("cat /run/clide/applied.json").stdout
    box.write_env(**changes)
    wait_until(lambda: box.run_as_root("cat /run/clide/applied.json").stdout != previous_status)


@contextmanager
def override_settings(box, **values):
    original_values = {name: box.env.get(name) for name in values}
    edit_env_file(box, **values)
    try:
        yield
    finally:
        edit_env_file(box, **original_values)
