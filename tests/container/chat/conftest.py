import pytest

from tests.lab.chat import OWNERS, TOKENS


# A later test's box would share the fake platforms with it, and miss some of their events.
@pytest.fixture(scope="package")
def chat_box(open_checkout):
    """A box with a key for each agent and every platform enabled."""
    env = {
        "ANTHROPIC_API_KEY": "sk-ant-api03-canary-anthropic",
        "OPENAI_API_KEY": "sk-proj-canary-openai",
        "GEMINI_API_KEY": "AIza-canary-gemini",
        "GH_TOKEN": "github_pat_canary_github",
        "CLIDE_ALLOWED_HOSTS": "allowed.test",
        "BOT_OWNER_IDS": ",".join(OWNERS.values()),
        **TOKENS,
    }
    with open_checkout(env) as box:
        yield box.up()
