"""Walks a script's syntax tree in bash's execution order."""

import re
import time
from collections.abc import Sequence

from tree_sitter import Node

from clide.lib.guard.context import create_complexity_denial
from clide.lib.guard.shell import checks, markers, parser
from clide.lib.guard.shell.markers import SUBSTITUTION, UNKNOWN
from clide.lib.guard.shell.simple_commands import PROCESS_SUBSTITUTION_PREFIX, CommandEvaluator
from clide.lib.guard.shell.state import ShellState
from clide.lib.guard.shell.words import WordExpander, iter_tokens

_TIMEOUT_SECONDS = 3
_MAX_DEPTH = 120
_MAX_EXPANDED_LENGTH = 16 << 20
_MAX_ITERATION_COUNT = 32
_SIMPLE_COMMAND_TYPES = (
    "command", "declaration_command", "unset_command", "variable_assignment",
    "variable_assignments",
)  # fmt: skip
_BRANCH_TYPES = ("elif_clause", "else_clause", "case_item")
_UNCONDITIONAL_TYPES = (
    "compound_statement", "subshell", "pipeline", "redirected_statement", "list", "do_group",
)  # fmt: skip
_INFINITE_LOOP_PATTERN = r"while\s+(?:true|:)\s*[;\n]"
_EARLY_EXIT_PATTERN = r"\b(?:exit|return|continue|break|die|fail)\b"
# extglob's `!(.git)`, which the grammar lacks. Excluding a few names still counts as emptying the
# directory.
_NEGATED_GLOB_PATTERN = r"(?<=[ /])!\([\w.|-]++\)"
_HEREDOC_PATTERN = r"""(?ms)(?<!<)<<-?[ ]*['"\\]?(\w++)['"]?([^\n]*+)\n.*?(?:^\t*\1$|\Z)"""
_HEREDOC_SUBSTITUTION_PATTERN = r"(?s)\\.|`([^`]*)`|\$\(([^()]*)\)"


class ScriptWalker:
    """`with walker:` increments the recursion depth and enforces the depth and time limits."""

    def __init__(self) -> None:
        self._deadline, self._depth, self._expanded_length = (
            time.monotonic() + _TIMEOUT_SECONDS,
            0,
            0,
        )
        self._source = b""
        self._functions: dict[str, tuple[bytes, Node]] = {}
        self._active_functions: set[str] = set()
        self._evaluator = CommandEvaluator(self)

    def __enter__(self) -> None:
        self._depth += 1
        if self._depth > _MAX_DEPTH or time.monotonic() > self._deadline:
            raise create_complexity_denial()

    def __exit__(self, *_: object) -> None:
        self._depth -= 1

    def count_expansion(self, words: list[str]) -> list[str]:
        self._expanded_length += sum(map(len, words)) + len(words)
        if self._expanded_length > _MAX_EXPANDED_LENGTH or time.monotonic() > self._deadline:
            raise create_complexity_denial()
        return words

    def evaluate_script(self, text: str, stdin: str | None, state: ShellState) -> str:
        if not text.strip(UNKNOWN):
            return UNKNOWN
        text = re.sub(_NEGATED_GLOB_PATTERN, "*", text.translate(markers.MARKERS_TO_SOURCE))
        source = text.encode(errors="replace")
        root = parser.parse_script(source, self._deadline)
        if root.has_error:
            # The grammar rejects some valid bash, and bash executes the lines before a syntax
            # error. So all text in command position is checked as a command.
            self._evaluator.evaluate_text(
                re.sub(_HEREDOC_PATTERN, r"\2", text), (), UNKNOWN, state.copy()
            )
        return self._evaluate_in_source(source, root, stdin, state)

    def can_call_function(self, name: str) -> bool:
        return name in self._functions and name not in self._active_functions

    def call_function(self, command: list[str], stdin: str | None, state: ShellState) -> str:
        saved_arguments, state.arguments = state.arguments, command
        self._active_functions.add(command[0])
        stdout = self._evaluate_in_source(*self._functions[command[0]], stdin, state)
        self._active_functions.remove(command[0])
        state.arguments = saved_arguments
        return stdout

    def _evaluate_in_source(
        self, source: bytes, node: Node, stdin: str | None, state: ShellState
    ) -> str:
        saved_source, self._source = self._source, source
        stdout = self._evaluate_statement(node, stdin, state)
        self._source = saved_source
        return stdout

    def _get_text(self, node: Node) -> str:
        return self._slice_source(node.start_byte, node.end_byte)

    def _slice_source(self, start: int, end: int) -> str:
        return self._source[start:end].decode(errors="replace")

    def _evaluate_statement(
        self, node: Node, stdin: str | None, state: ShellState, redirects: Sequence[Node] = ()
    ) -> str:
        """A long `&&` or `||` list is a deep tree, so its left spine is traversed iteratively."""
        right_operands: list[tuple[str, Node, Sequence[Node]]] = []
        while True:
            if node.type == "list" and node.child_count >= 3:
                first, *operators, last = node.children
                right_operands.append((operators[0].type, last, redirects))
                node, redirects = first, ()
            elif node.type == "redirected_statement" and (body := node.child_by_field_name("body")):
                node, redirects = body, [*node.named_children[1:], *redirects]
            else:
                break
        with self:
            stdout = self._evaluate_redirected(node, redirects, stdin, state)
            for operator, operand, operand_redirects in reversed(right_operands):
                stdout = self._evaluate_right_operand(
                    operator, operand, operand_redirects, stdin, state
                )
        return stdout

    def _evaluate_right_operand(
        self,
        operator: str,
        node: Node,
        redirects: Sequence[Node],
        stdin: str | None,
        state: ShellState,
    ) -> str:
        cd_failure_directories, state.cd_failure_directories = state.cd_failure_directories, []
        if operator == "&&":
            stdout = self._evaluate_statement(node, stdin, state, redirects)
            state.cd_failure_directories = cd_failure_directories or state.cd_failure_directories
            return stdout
        failure_state = state.copy()
        failure_state.directories = cd_failure_directories or state.directories
        self._evaluate_statement(node, stdin, failure_state, redirects)
        state.variables = failure_state.variables
        if not re.search(_EARLY_EXIT_PATTERN, self._get_text(node)):
            state.add_possible_directories(
                failure_state.directories + failure_state.cd_failure_directories
            )
        return UNKNOWN

    def _evaluate_redirected(
        self, node: Node, redirects: Sequence[Node], stdin: str | None, state: ShellState
    ) -> str:
        if node.type == "pipeline":
            stages = [child for child in node.named_children if child.type != "comment"]
            for stage in stages[:-1]:
                stdin = self._evaluate_statement(stage, stdin, state.copy())
            # After a here-document operator, the grammar can parse a whole list as one stage.
            last = state if stages[-1].type == "list" else state.copy()
            return self._evaluate_statement(stages[-1], stdin, last, redirects)
        parts: list[Node] = []
        # The grammar nests the rest of a here-document's first line inside the redirect node.
        trailing_commands: list[tuple[str, Node]] = []
        for redirect in redirects:
            if redirect.type == "heredoc_redirect":
                stdin = self._evaluate_heredoc(redirect, parts, trailing_commands, state)
            else:
                parts.append(redirect)
        if node.type in _SIMPLE_COMMAND_TYPES or node.type == "redirected_statement":
            stdout = self._evaluate_simple([node, *parts], stdin, state)
        else:
            if parts:
                stdin = self._evaluate_simple(parts, stdin, state, prefix="cat")
            stdout = self._evaluate_compound(node, stdin, state)
        for operator, trailing_command in trailing_commands:
            if trailing_command.type == "pipeline" and trailing_command.children[0].type in (
                "|",
                "|&",
            ):
                stdout = self._evaluate_statement(trailing_command, stdout, state)
            else:
                stdout = self._evaluate_right_operand(
                    operator, trailing_command, (), UNKNOWN, state
                )
        return stdout

    def _evaluate_simple(
        self, nodes: list[Node], stdin: str | None, state: ShellState, prefix: str = ""
    ) -> str:
        substitution_outputs: list[str] = []
        text = " ".join(
            [
                prefix,
                *(self._replace_substitutions(node, substitution_outputs, state) for node in nodes),
            ]
        )
        if text.startswith(" test "):
            _mark_tested_variables(text, state)
        return self._evaluator.evaluate_text(text, substitution_outputs, stdin, state)

    def _replace_substitutions(
        self, node: Node, substitution_outputs: list[str], state: ShellState
    ) -> str:
        """Return the text of `node`, with an index into `substitution_outputs` per substitution."""
        text = self._get_text(node)
        if "(" not in text and "`" not in text:
            return text
        chunks: list[str] = []
        start = node.start_byte
        for inner in parser.iter_substitutions(node):
            with self:
                stdout = self._evaluate_sequence(inner, UNKNOWN, state.copy()) or UNKNOWN
            reference = f"{SUBSTITUTION}{len(substitution_outputs)}{SUBSTITUTION}"
            if inner.type == "process_substitution":
                reference, stdout = f'"{reference}"', PROCESS_SUBSTITUTION_PREFIX + stdout
            substitution_outputs.append(stdout)
            # Inside double quotes, the node can include the preceding whitespace.
            inner_text = self._get_text(inner)
            space = inner_text[: len(inner_text) - len(inner_text.lstrip())]
            chunks += (self._slice_source(start, inner.start_byte), space, reference)
            start = inner.end_byte
        return "".join(chunks) + self._slice_source(start, node.end_byte)

    def _evaluate_heredoc(
        self,
        node: Node,
        parts: list[Node],
        trailing_commands: list[tuple[str, Node]],
        state: ShellState,
    ) -> str:
        text, is_literal, operator = "", False, "&&"
        for index, child in enumerate(node.children):
            field = node.field_name_for_child(index)
            if child.type == "heredoc_start":
                is_literal = not set("'\"\\").isdisjoint(self._get_text(child))
            elif child.type == "heredoc_body":
                text = (
                    self._get_text(child) if is_literal else self._expand_heredoc_body(child, state)
                )
            elif field == "operator":
                operator = child.type
            elif field in ("argument", "redirect"):
                parts.append(child)
            elif field == "right" or child.type == "pipeline":
                trailing_commands.append((operator, child))
        return text

    def _expand_heredoc_body(self, body: Node, state: ShellState) -> str:
        substitution_outputs: list[str] = []
        text = self._replace_substitutions(body, substitution_outputs, state)
        # The grammar misses backquotes here, and substitutions after indentation.
        for match in re.finditer(_HEREDOC_SUBSTITUTION_PATTERN, text):
            self.evaluate_script(match[1] or match[2] or "", UNKNOWN, state.copy())
        return WordExpander(state, substitution_outputs).expand_quoted(text)

    def _evaluate_compound(self, node: Node, stdin: str | None, state: ShellState) -> str:
        if node.type == "function_definition":
            self._define_function(node, state)
        elif node.type == "for_statement":
            self._evaluate_for_loop(node, stdin, state)
        elif node.type in ("test_command", "case_statement", "c_style_for_statement"):
            _mark_tested_variables(self._get_text(node).partition("\n")[0], state)
        elif node.children and node.children[0].type == "((":
            state.variables |= dict.fromkeys(re.findall(r"\w+", self._get_text(node)), UNKNOWN)
        elif node.type == "while_statement" and stdin:
            stdin = _get_loop_value(stdin, self._get_text(node))
        if node.type in ("function_definition", "for_statement"):
            return ""
        is_subshell = node.type in ("subshell", "command_substitution", "process_substitution")
        return self._evaluate_sequence(node, stdin, state.copy() if is_subshell else state)

    def _evaluate_sequence(self, node: Node, stdin: str | None, state: ShellState) -> str:
        stdout, children, start = [], node.children, state.directories
        for child, next_node in zip(children, [*children[1:], None], strict=False):
            if child.type in ("then", "do_group"):
                state.cd_failure_directories = []
            if not child.is_named or not child.child_count:
                continue
            state.end_statement()
            if child.type in _BRANCH_TYPES:
                branch = state.copy()
                branch.directories = start
                stdout.append(self._evaluate_statement(child, stdin, branch))
                state.add_possible_directories(branch.directories)
                state.variables = branch.variables
            else:
                in_background = next_node is not None and next_node.type == "&"
                child_state = state.copy() if in_background else state
                stdout.append(self._evaluate_statement(child, stdin, child_state))
        if node.type == "if_statement" and not any(c.type == "else_clause" for c in children):
            state.add_possible_directories(start)
        return "\n".join(self.count_expansion([text for text in stdout if text]))

    def _evaluate_for_loop(self, node: Node, stdin: str | None, state: ShellState) -> None:
        variable, body = node.child_by_field_name("variable"), node.child_by_field_name("body")
        substitution_outputs: list[str] = []
        value_nodes = node.children_by_field_name("value")
        text = "".join(
            " " * (previous is None or previous.end_byte < item.start_byte)
            + self._replace_substitutions(item, substitution_outputs, state)
            for previous, item in zip([None, *value_nodes], value_nodes, strict=False)
        )
        expander = WordExpander(state, substitution_outputs)
        values = [
            v
            for _, word in iter_tokens(text)
            for v in self.count_expansion(expander.expand_fields(word))
        ]
        # Nested loops multiply the cost, so only the outermost iterates over each value.
        iteration_count = 1 if state.is_in_loop else _MAX_ITERATION_COUNT
        was_in_loop, state.is_in_loop = state.is_in_loop, True
        body_state = state
        for value in values[:iteration_count] or [UNKNOWN]:
            if variable and body:
                body_state = state.copy()
                body_state.variables[self._get_text(variable)] = _get_loop_value(
                    value, self._get_text(body)
                )
                self._evaluate_statement(body, stdin, body_state)
        for name, value in body_state.variables.items():
            if state.variables.get(name) != value:
                state.variables[name] = UNKNOWN
        state.is_in_loop, state.unset_value, state.directories = (
            was_in_loop,
            body_state.unset_value,
            body_state.directories,
        )

    def _define_function(self, node: Node, state: ShellState) -> None:
        name_node, body = node.child_by_field_name("name"), node.child_by_field_name("body")
        if name_node and body:
            name = self._get_text(name_node)
            if self._is_fork_bomb(name, body):
                raise checks.create_fork_bomb_denial()
            self._functions.pop(name, None)
            self._evaluate_statement(body, UNKNOWN, state.copy_for_deferred_code())
            self._functions[name] = (self._source, body)

    def _is_fork_bomb(self, name: str, body: Node) -> bool:
        """Return whether the function unconditionally calls itself in a new process."""
        if re.search(r"\b(?:return|exit)\b", self._get_text(body)):
            return False
        stack = [(body, False)]
        while stack:
            node, is_forked = stack.pop()
            if node.type == "command" and is_forked and self._get_text(node.children[0]) == name:
                return True
            is_infinite_loop = node.type == "while_statement" and re.match(
                _INFINITE_LOOP_PATTERN, self._get_text(node)
            )
            if node.type in _UNCONDITIONAL_TYPES or is_infinite_loop:
                children = node.children[:1] if node.type == "list" else node.children
                for child, next_node in zip(children, [*children[1:], node], strict=True):
                    forks = node.type == "pipeline" or next_node.type == "&"
                    stack.append((child, is_forked or forks))
        return False


def _mark_tested_variables(test: str, state: ShellState) -> None:
    # `-d "$X/"` is also true for an empty X.
    test = re.sub(r'(?<=\s)"?(?:[.~]?/"?\$\{?\w+\}?"?/?|\$\{?\w+\}?"?/)"?(?=\s|$)', "", test)
    for name in re.findall(r"\$\{?(\w+)", test):
        state.mark_non_empty(name)


def _get_loop_value(value: str, body: str) -> str:
    """Treat a loop over a glob as the glob itself, unless `body` filters the matches."""
    is_glob = markers.STAR in value or markers.RECURSIVE_GLOB in value
    before_removal = body.partition("rm ")[0]
    is_filtered = is_glob and re.search(r"\b(?:if|case|test|grep)\s|\[\s|&&|\|\|", before_removal)
    return UNKNOWN if is_filtered else value
