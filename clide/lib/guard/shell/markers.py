"""Markers inside an expanded word. They are control characters, which are denied in commands."""

UNKNOWN = "\0"
# Unquoted *, ? and [.
STAR, QUESTION_MARK, OPEN_BRACKET = "\1", "\2", "\3"
# Every file under a directory, as listed by `find`.
RECURSIVE_GLOB = "\4"
# Terminates a field.
FIELD_SEPARATOR = "\5"
# Unquoted {, comma and }.
OPEN_BRACE, COMMA, CLOSE_BRACE = "\6", "\7", "\x08"
# Delimits the index of a substitution's output in source text.
SUBSTITUTION = "\x0e"

MARKERS_TO_GLOB = str.maketrans(
    {STAR: "*", QUESTION_MARK: "?", OPEN_BRACKET: "[", RECURSIVE_GLOB: "*"}
)
MARKERS_TO_SOURCE = MARKERS_TO_GLOB | str.maketrans(
    {UNKNOWN: "${?}", FIELD_SEPARATOR: " ", SUBSTITUTION: ""}
)
