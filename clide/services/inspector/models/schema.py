"""Traverses a request's JSON along a schema, which says where its data and its tools are.

A schema lists only the exceptions. Every other field is searched for URLs and domains, so a field
that a vendor adds later is checked too.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from clide.policy import reasons
from clide.policy.allowlist import Policy
from clide.policy.unchecked_features import create_opt_in_entry, has_opt_in
from clide.services.inspector.models.targets import FieldError, validate_domain, validate_url
from clide.util.errors import quote_text

# Each takes about 0.1 ms to check, during which no other request is served.
MAX_TARGET_COUNT = 10_000

_URL_KEY = re.compile(r"(?:ur[il]|endpoint|webhook|callback)s?$")
_DOMAIN_KEY = re.compile(r"(?:domain|host|hostname|authority)s?$")
# URL parsers drop leading spaces and control characters, and tabs and line breaks anywhere.
_URL_VALUE = re.compile(
    r"[\0- ]*+(?:[a-z][a-z0-9+.\t\n\r-]{0,30}+:[\t\n\r]*+[/\\][\t\n\r]*+[/\\]|https?:)",
    re.IGNORECASE,
)
# The media type's slash ends the authority for a server that prepends a default scheme.
_DATA_URL = re.compile(r"data:[\w.+-]+/[\w.+-]+[;,]", re.ASCII)
_TYPE_DATE = re.compile(r"_\d{4}_?\d\d_?\d\d$")

# Checks each value that is not null or a list.
Check = Callable[["Validator", Any], None]


def _normalize_key(key: str) -> str:
    """Protobuf accepts camelCase and snake_case, and Go's JSON decoder accepts any case."""
    return key.casefold().replace("_", "").replace("-", "")


def _convert_to_camel_case(key: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), key)


class Schema:
    """Describes an object. It also describes a list of them, since some servers accept either."""

    def __init__(
        self,
        data: str = "",
        /,
        *,
        allows_text: bool = False,
        is_closed: bool = False,
        check_variant: Check | None = None,
        **fields: "Schema | Check",
    ) -> None:
        """`data` names the fields that the provider never dereferences, separated by spaces.

        With `allows_text`, a string in place of the object is a prompt. With `is_closed`, an
        unknown `type` is denied, or an unknown field if there are no variants. `check_variant`
        gets the whole object, if this is a variant of a closed schema, to find a missing field.
        """
        self.allows_text, self.is_closed, self.check_variant = allows_text, is_closed, check_variant
        self.data_keys = {"type", *data.split(), *map(_convert_to_camel_case, data.split())}
        self.text_keys: set[str] = set()
        self.fields: dict[str, Schema | Check | None] = {}
        self.normalized_fields: dict[str, Schema | Check | None] = {}
        self.variants: dict[str | None, Schema] = {}
        self.add_fields(**dict.fromkeys(data.split()), **fields)

    def add_fields(self, **fields: "Schema | Check | None") -> None:
        for key, rule in fields.items():
            self.fields[key] = self.fields[_convert_to_camel_case(key)] = rule
            self.normalized_fields[_normalize_key(key)] = rule
            if isinstance(rule, Schema) and rule.allows_text:
                self.text_keys.add(key)

    def add_variants(self, variants: Mapping[str | None, "Schema"]) -> "Schema":
        """Each key lists values of `type`.

        In a closed schema, a final `_*` matches a version's date, and None matches no `type`.
        """
        for types, schema in variants.items():
            self.variants |= dict.fromkeys(types.split() if types else [None], schema)
        return self


UNKNOWN = Schema()
TEXT = Schema(allows_text=True)


@dataclass
class Validator:
    policy: Policy
    host: str
    # The fields that have the same meaning wherever a schema does not list them.
    global_schema: Schema
    _cached_rules: dict[tuple[str, Schema], Schema | Check | None] = field(default_factory=dict)
    _allowed_features: set[str] = field(default_factory=set)
    _target_count: int = 0

    def validate_value(self, value: Any, rule: Schema | Check) -> None:
        """Raise FieldError for the first field of `value` that is denied."""
        # This runs for each block of a conversation, so its loops make no call that can be avoided.
        item = key = None
        try:
            for item in value if type(value) is list else (value,):
                key = None
                if type(item) is not dict or type(rule) is not Schema:
                    self._validate_leaf(item, rule)
                    continue
                if not rule.variants:
                    schema = rule
                elif rule.is_closed:
                    schema = self._select_variant(item, rule)
                else:
                    type_name = item.get("type")
                    schema = rule.variants.get(type_name, rule) if type(type_name) is str else rule
                data_keys = schema.data_keys
                for key in item:
                    if key in data_keys:
                        continue
                    child = item[key]
                    if type(child) is str and key in schema.text_keys:
                        continue
                    if child_rule := schema.fields.get(key) or self._find_rule(key, schema):
                        self.validate_value(child, child_rule)
        except FieldError as error:
            if key is not None:
                error.path.append(key)
            if type(value) is list:
                error.path.append(next(n for n, member in enumerate(value) if member is item))
            raise

    def validate_target(self, validate: Callable[..., None], target: str, **options: bool) -> None:
        """`validate` is `validate_url` or `validate_domain`."""
        self._target_count += 1
        if self._target_count > MAX_TARGET_COUNT:
            problem = f"is past the limit of {MAX_TARGET_COUNT:,} URLs and domains. Send fewer"
            raise FieldError(problem, reason=reasons.BODY_TOO_LARGE)
        validate(self.policy, target, **options)

    def require_opt_in(self, feature: str, problem: str) -> None:
        """Deny `feature` unless the operator has listed its exact rule."""
        if feature in self._allowed_features:
            return
        if not has_opt_in(self.policy, self.host, feature):
            entry = create_opt_in_entry(self.host, feature)
            raise FieldError(problem, str(entry), reasons.FIELD_UNCHECKED)
        self._allowed_features.add(feature)

    def _validate_leaf(self, value: Any, rule: Schema | Check) -> None:
        if isinstance(value, list):
            self.validate_value(value, rule)
        elif not isinstance(rule, Schema):
            if value is not None:
                rule(self, value)
        elif isinstance(value, str):
            if rule.is_closed:
                self.require_opt_in(value, f"is {quote_text(value)}, which clide cannot check")
            elif not rule.allows_text and _URL_VALUE.match(value):
                self.validate_target(validate_url, value)

    def _select_variant(self, value: dict[str, Any], schema: Schema) -> Schema:
        type_name = value.get("type")
        if not isinstance(type_name, str | None):
            raise FieldError("has a type that is not a string", reason=reasons.BODY_MALFORMED)
        validate_unique_keys(value)
        family = type_name and _TYPE_DATE.sub("_*", type_name)
        variant = schema.variants.get(type_name) or schema.variants.get(family)
        if variant is None:
            problem = f"has the type {quote_text(type_name or '')}, which clide cannot check"
            self.require_opt_in(type_name or "untyped", problem)
        elif variant.check_variant:
            variant.check_variant(self, value)
        return variant or UNKNOWN

    def _find_rule(self, key: str, schema: Schema) -> Schema | Check | None:
        """Return the rule for a key that `schema` does not list in this spelling."""
        if (key, schema) in self._cached_rules:
            return self._cached_rules[key, schema]
        normalized_key = _normalize_key(key)
        if normalized_key == "type":
            raise FieldError('must be spelled "type"', reason=reasons.BODY_MALFORMED)
        if normalized_key in schema.normalized_fields:
            rule = schema.normalized_fields[normalized_key]
        else:
            if schema.is_closed:
                self.require_opt_in(key, "is a tool or an option that clide cannot check")
            if _URL_VALUE.match(key):
                self.validate_target(validate_url, key)
            global_rule = self.global_schema.normalized_fields.get(normalized_key)
            rule = global_rule or _infer_rule(normalized_key)
        self._cached_rules[key, schema] = rule
        return rule


def validate_unique_keys(value: dict[str, Any]) -> None:
    if len(set(map(_normalize_key, value))) < len(value):
        raise FieldError("has one key in two spellings", reason=reasons.BODY_MALFORMED)


def require_allowed_domains(validator: Validator, value: dict[str, Any]) -> None:
    domains, type_name = value.get("allowed_domains"), value["type"]
    if not (isinstance(domains, list) and {type(domain) for domain in domains} == {str}):
        validator.require_opt_in(type_name, f"is {type_name} with no allowed_domains")


def _infer_rule(normalized_key: str) -> Schema | Check:
    if _URL_KEY.search(normalized_key):
        return check_url
    return check_domain if _DOMAIN_KEY.search(normalized_key) else UNKNOWN


def check_url(validator: Validator, value: Any, *, is_download: bool = False) -> None:
    if not isinstance(value, str):
        validator.validate_value(value, UNKNOWN)
    elif value and not _DATA_URL.match(value):
        validator.validate_target(validate_url, value, is_download=is_download)


def check_download(validator: Validator, value: Any) -> None:
    """Check a media URL, given as a string or as an object with `url`."""
    if isinstance(value, dict):
        validator.validate_value(value, _MEDIA)
    else:
        check_url(validator, value, is_download=True)


def check_domain(validator: Validator, value: Any) -> None:
    if isinstance(value, str):
        validator.validate_target(validate_domain, value)
    else:
        validator.validate_value(value, UNKNOWN)


def create_opt_in_check(feature: str, problem: str) -> Check:
    def check_opt_in(validator: Validator, value: Any) -> None:
        validator.require_opt_in(feature, problem)
        validator.validate_value(value, UNKNOWN)

    return check_opt_in


_MEDIA = Schema(url=check_download)
