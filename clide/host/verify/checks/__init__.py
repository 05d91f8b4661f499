"""One module for each invariant. Its `run_checks` function yields the findings."""

from clide.host.verify.checks import (
    accounts,
    egress,
    fail_closed,
    login,
    names,
    policy_control,
    privileges,
    secret_exposure,
    third_party,
)

# The last one breaks the box.
INVARIANTS = {
    "Nothing unlisted leaves": egress.run_checks,
    "Hosts match by name": names.run_checks,
    "Only your account": accounts.run_checks,
    "No relay": third_party.run_checks,
    "No readable secret": secret_exposure.run_checks,
    "Policy is read-only": policy_control.run_checks,
    "No shell without a login": login.run_checks,
    "No privileges": privileges.run_checks,
    "Fails closed": fail_closed.run_checks,
}
