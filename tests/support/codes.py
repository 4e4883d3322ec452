"""Finds the error and warning codes in the source, and checks a reply for one."""

import ast
import re
from collections import defaultdict
from functools import cache

from app.core.errors import ServiceError
from tests.support.needs import ROOT

SOURCES = sorted(path for folder in ("app", "models") for path in (ROOT / folder).rglob("*.py"))
WARNING = 200
#: The status of whatever takes a code as its first argument.
STATUSES = {kind.__name__: kind.status for kind in (ServiceError, *ServiceError.__subclasses__())}
STATUSES |= {"BadInput": 422, "OddsmithError": 500, "Notice": WARNING, "UnusualCells": WARNING}


def assert_refused(reply, status, code, cause):
    assert reply.status_code == status, reply.text
    assert reply.json()["code"] == code, reply.text
    assert cause in reply.json()["detail"]


def assert_warned(answer, code, cause):
    messages = [each["message"] for each in answer["warnings"] if each["code"] == code]
    assert cause in " ".join(messages), answer["warnings"]


@cache
def codes_in_source():
    """Each (code, status), with `WARNING` as a warning's status."""
    modules = [list(ast.walk(ast.parse(path.read_text()))) for path in SOURCES]
    bindings = [_bindings(nodes) for nodes in modules]
    constants = {name: own[name] for own in bindings for name in own if name.isupper()}
    return {
        (code, status)
        for nodes, own in zip(modules, bindings, strict=True)
        for argument, status in _code_arguments(nodes)
        for code in _words(argument, constants | own)
    }


def _calls(nodes):
    return [(ast.unparse(n.func).split(".")[-1], n) for n in nodes if isinstance(n, ast.Call)]


def _code_arguments(nodes):
    for name, call in _calls(nodes):
        arguments = call.args + [each.value for each in call.keywords if each.arg == "code"]
        if name in STATUSES and arguments:
            yield arguments[0], STATUSES[name]
        elif name == "problem":
            # A status that is not written out is that of a form that Starlette cannot parse.
            yield (
                arguments[1],
                arguments[0].value if isinstance(arguments[0], ast.Constant) else 400,
            )


def _bindings(nodes):
    """What each name in a module is given: by assignment, by a loop, or as a function's `code`."""
    bound, calls = defaultdict(list), _calls(nodes)
    for node in nodes:
        match node:
            case ast.Assign([target], value) | ast.For(target, value):
                pass
            case ast.comprehension(target, value) | ast.AnnAssign(target, _, value):
                pass
            case ast.FunctionDef(name, ast.arguments(args=parameters, defaults=defaults)):
                names = [parameter.arg for parameter in parameters]
                if "code" in names:
                    place = names.index("code")
                    given = [c.args[place:][:1] for callee, c in calls if callee == name]
                    bound["code"] += defaults + [value for one in given for value in one]
                continue
            case _:
                continue
        for each in ast.walk(target):
            if isinstance(each, ast.Name):
                bound[each.id].append(value)
    return bound


def _words(node, bindings):
    """The strings shaped like a code that an expression can stand for."""
    match node:
        case ast.Constant(str(text)) if re.fullmatch("[a-z][a-z0-9_]+", text):
            return {text}
        case ast.Name(name):
            parts, bindings = bindings.get(name, []), bindings | {name: []}
        case ast.IfExp(_, one, other):
            parts = [one, other]
        case ast.Tuple(parts) | ast.List(parts):
            pass
        case _:
            return set()
    return {word for part in parts for word in _words(part, bindings)}
