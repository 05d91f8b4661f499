import pytest

from clide.util import durations
from clide.util.errors import InvalidInputError


def test_parsed_duration_is_formatted_exactly():
    assert durations.format_validity_period(durations.parse_duration("1h30m")) == "for 90m"


@pytest.mark.parametrize("text", ["", "30", "0m", "-1h", "1.5h", "1w", "366d", "1h\n"])
def test_parse_duration_rejects_invalid_text(text):
    with pytest.raises(InvalidInputError):
        durations.parse_duration(text)
