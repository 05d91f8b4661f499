"""Separates a program's options from its operands, as getopt does."""

from collections.abc import Sequence


class Options:
    """`value_options` lists the options that take a value, as in "-u -g --user".

    With `interspersed`, options may follow operands.
    """

    def __init__(
        self, words: Sequence[str], value_options: str = "", *, interspersed: bool = False
    ) -> None:
        self.values: dict[str, str] = {}
        self.operands: list[str] = []
        value_option_names, remaining_words = value_options.split(), iter(words)
        for word in remaining_words:
            if word == "--":
                break
            if word.startswith("--"):
                name, equals, value = word.partition("=")
                self.values[name] = (
                    next(remaining_words, "")
                    if name in value_option_names and not equals
                    else value
                )
            elif word[:1] == "-" and word != "-":
                for value_index, letter in enumerate(word[1:], 2):
                    if f"-{letter}" in value_option_names:
                        self.values[f"-{letter}"] = word[value_index:] or next(remaining_words, "")
                        break
                    self.values[f"-{letter}"] = ""
            else:
                self.operands.append(word)
                if not interspersed:
                    break
        self.operands += remaining_words

    def get_value(self, *names: str) -> str | None:
        """Return the value of the first option in `names`.

        Long options match by prefix (`--rec`).
        """
        for option, value in self.values.items():
            if option in names or (option[:2] == "--" and any(n.startswith(option) for n in names)):
                return value
        return None

    def has_option(self, *names: str) -> bool:
        return self.get_value(*names) is not None
