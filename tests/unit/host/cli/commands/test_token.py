import pytest

from clide.lib.auth import token_format


@pytest.mark.parametrize("subcommand", ["add", "revoke"])
def test_secret_passed_as_name_is_rejected_and_not_printed(run_clide, subcommand):
    secret = token_format.generate_token()
    result = run_clide("token", subcommand, secret)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "Specify its name" in result.stderr
    assert secret not in result.stderr
