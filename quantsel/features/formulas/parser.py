"""Read a formula into a graph. The text is never executed, and no operator can see a later bar."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from quantsel.errors import ConfigError, unknown
from quantsel.features.formulas.graph import Node, Value, node
from quantsel.features.formulas.operators import OPERATORS
from quantsel.panel import Panel

MAX_WINDOW, MAX_LENGTH, MAX_DEPTH = 25_000, 10_000, 100

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>\$?[^\W\d]\w*(?:\.\w+)?|`[^`]+`)"
    r"|\*\*|[<>=!]=|&&|\|\||\S"
)
_TYPESET = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{ASTERISK OPERATOR}", "--*")
_LOOSEST_FIRST = ("?", "| ||", "& &&", "< <= > >= == !=", "+ -", "* /", "", "^ **")
_BINDING = {sign: tier for tier, signs in enumerate(_LOOSEST_FIRST) for sign in signs.split()}
_PREFIX = _LOOSEST_FIRST.index("")
# What the 101 Formulaic Alphas take as given. A field of the same name comes first.
_DERIVED = {"returns": "close / delay(close, 1) - 1", "vwap": "(high + low + close) / 3"}
_NUMBERS = {
    "w": (1, MAX_WINDOW, f"a window from 1 to {MAX_WINDOW} bars"),
    "l": (0, MAX_WINDOW, f"a lag from 0 to {MAX_WINDOW} bars"),
    "p": (0, 1, "a share from 0 to 1"),
    "n": (1e-300, 1e300, "a positive number"),
}


class UnsupportedError(ConfigError):
    """A sound formula that needs a field, or other symbols, that these prices lack."""


class Groups(NamedTuple):
    """A field that can name groups, such as an industry: text, or a few whole numbers."""

    codes: Node
    is_text: bool


class _Token(NamedTuple):
    kind: str | None
    text: str
    start: int


def field(name: Any) -> Node:
    return node(Panel.__getitem__, name, kind="input")


def parse(name: str, text: str, scope: Mapping[str, Node | Groups] | None, width: int = 2) -> Node:
    """The graph of `text`, for a panel of `width` symbols. With no `scope`, any field will do."""
    if len(text) > MAX_LENGTH:
        raise ConfigError(f"formula {name[:40]!r} is longer than {MAX_LENGTH:,} characters")
    parser = _Parser(name, text.translate(_TYPESET), scope, width)
    first = parser.token
    value = parser.expression()
    if parser.token.text:
        parser.fail(parser.token, "expected an operator or the end")
    return parser.argument("s", value, first)


class _Parser:
    """Precedence climbing: `expression(tier)` takes the operators that bind at least so tightly."""

    def __init__(
        self, name: str, text: str, scope: Mapping[str, Node | Groups] | None, width: int
    ) -> None:
        self.name, self.text, self.scope, self.width = name, text, scope, width
        tokens = [_Token(m.lastgroup, m[0], m.start()) for m in _TOKEN.finditer(text)]
        self.tokens, self.end = iter(tokens), _Token(None, "", len(text))
        self.token, self.depth = next(self.tokens, self.end), 0

    def fail(self, token: _Token, reason: str, error: type[Exception] = ConfigError) -> NoReturn:
        ahead = self.text[token.start : token.start + 24]
        place = f"character {token.start + 1} ({ahead!r})" if token.text else "its end"
        raise error(f"formula {self.name!r}, at {place}: {reason}")

    def take(self, expected: str | None = None) -> _Token:
        if expected not in (None, self.token.text):
            self.fail(self.token, f"expected {expected!r}")
        taken, self.token = self.token, next(self.tokens, self.end)
        return taken

    def expression(self, tier: int = 0) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            self.fail(self.token, f"it is nested more than {MAX_DEPTH} deep")
        left = self.token, self.operand()
        while (binding := _BINDING.get(self.token.text, -1)) >= tier:
            sign = self.take()
            if sign.text == "?":
                yes = self.token, self.expression()
                self.take(":")
                others = [yes, (self.token, self.expression())]
            else:  # A power groups to the right, and its exponent may have a sign.
                others = [(self.token, self.expression(min(binding + 1, _BINDING["^"])))]
            if binding == _BINDING["<"] == _BINDING.get(self.token.text):
                self.fail(self.token, "comparisons do not chain; join them with &&")
            left = left[0], self.call(sign, [left, *others])
        self.depth -= 1
        return left[1]

    def operand(self) -> Any:
        token = self.take()
        if token.kind == "number":
            return float(token.text)
        if token.text in ("-", "+", "!", "~"):
            return self.call(token, [(self.token, self.expression(_PREFIX))])
        if token.text == "(":
            value = self.expression()
            self.take(")")
            return value
        if token.kind != "name":
            self.fail(token, "expected a number, a field, a function or '('")
        if self.token.text != "(":
            return self.look_up(token)
        if token.text.lower() not in OPERATORS:
            names = filter(str.isidentifier, OPERATORS)
            self.fail(token, unknown("function", token.text.lower(), names))
        arguments: list[tuple[_Token, Any]] = []
        while not arguments or self.token.text == ",":
            self.take()
            arguments.append((self.token, self.expression()))
        self.take(")")
        return self.call(token, arguments)

    def look_up(self, token: _Token) -> Node | Groups:
        name = re.sub(r"(?i)^(\$|indclass\.)", "", token.text).strip("`")
        if self.scope is None:
            return field(name)
        if name not in self.scope:
            name = next((key for key in self.scope if key.lower() == name.lower()), name)
        if name in self.scope:
            return self.scope[name]
        days = re.fullmatch(r"adv([0-9]{1,5})", name.lower())
        if not (text := f"mean(close * volume, {days[1]})" if days else _DERIVED.get(name.lower())):
            reason = unknown("field", name, [*self.scope, *_DERIVED])
            self.fail(token, f"{reason} (a file's other columns need `fields`)", UnsupportedError)
        try:
            return parse(name, text, self.scope)
        except ConfigError as error:
            self.fail(token, f"{name} is {text}: {str(error).partition('): ')[2]}", type(error))

    def call(self, token: _Token, arguments: list[tuple[_Token, Any]]) -> Value:
        name, last = token.text.lower(), arguments[-1][1]
        # Both notations write max(x, 5) for a window, and max(x, 0) is a floor. qlib's Max is
        # always a window.
        is_extreme = name in ("max", "min") and isinstance(last, float)
        if is_extreme and (last >= 2 or token.text.istitle()):
            if 0 <= last < 1 or last > MAX_WINDOW:
                advice = f"{name}imum(x, {last:g}) compares with a number"
                self.fail(arguments[-1][0], f"expected {_NUMBERS['w'][2]}; {advice}")
            name = f"ts_{name}"
        if name.startswith("neutrali") and (
            isinstance(last, Groups) or arguments[-1][0].text.lower().startswith("indclass.")
        ):
            name = "indneutralize"
        if (operator := OPERATORS[name].get(len(arguments))) is None:
            counts = " or ".join(map(str, sorted(OPERATORS[name])))
            self.fail(token, f"{token.text} takes {counts} argument(s), not {len(arguments)}")
        pairs = zip(operator.takes, arguments, strict=True)
        result = operator.build(*(self.argument(kind, value, at) for kind, (at, value) in pairs))
        if self.width == 1 and isinstance(result, Node) and result.kind == "across":
            reason = f"{token.text} compares symbols, so it needs a panel of several"
            advice = f"; ts_{name} compares a symbol with its past" * (f"ts_{name}" in OPERATORS)
            self.fail(token, reason + advice, UnsupportedError)
        return result

    def argument(self, kind: str, value: Any, token: _Token) -> Any:
        """Check a value against a letter of `Operator.takes`."""
        if isinstance(value, Groups):
            if value.is_text and kind != "g":
                self.fail(token, "a field of text can only be the groups of a group operator")
            value = value.codes
        if kind not in _NUMBERS:
            is_ready = kind == "x" or isinstance(value, Node)
            return value if is_ready else node(np.full_like, field("close"), value)
        low, high, words = _NUMBERS[kind]
        if isinstance(value, float) and value < 0 and kind in "wl":
            self.fail(token, "a negative number of bars would look ahead")
        if isinstance(value, Node) or not low <= value <= high:
            self.fail(token, f"expected {words}")
        return int(value) if kind in "wl" else value  # The 101 alphas round windows down.
