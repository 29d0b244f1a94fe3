"""Write docs/reference.md from the docstrings: python scripts/build_python_reference.py"""

import ast
import importlib
import inspect
import re
import textwrap
from itertools import takewhile
from pathlib import Path

import astroclust

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
HEAD = """\
<!-- Made by scripts/build_python_reference.py. Edit the docstrings, then run that. -->
# Python reference

This page has every public name, with the text that `help()` shows. [Python](python.md) introduces
the functions, and [Writing a plugin](plugins.md) the modules that follow them.
"""
_MODULES = ("method", "survey", "colors", "sky", "science", "simulation", "testing")
# The sections of a numpydoc docstring that are lists of terms with indented meanings.
_LISTS = ("Parameters", "Attributes", "Returns", "Yields", "Raises")


def public_modules():
    """Each public module, with the names that it adds to those of the modules before it."""
    queue = [astroclust, *(importlib.import_module(f"astroclust.{name}") for name in _MODULES)]
    while queue:
        module = queue.pop(0)
        if {"astroclust.sky", "astroclust.science"} & {module.__name__}:
            queue[:0] = [importlib.import_module(f"{module.__name__}.{n}") for n in module.__all__]
            continue
        names = sorted(module.__all__, key=str.lower)
        yield module, [n for n in names if module is astroclust or not _is_at_top(module, n)]


def _is_at_top(module, name):
    return name in astroclust.__all__ and getattr(astroclust, name) is getattr(module, name)


def _definition(module, name):
    """The statement that defines a name, and its file's lines, following imports to their end."""
    value = getattr(module, name)
    if module is astroclust:
        module = inspect.getmodule(value)
    source = inspect.getsource(module)
    for node in reversed(ast.parse(source).body):
        if isinstance(node, ast.ImportFrom) and name in {alias.name for alias in node.names}:
            return _definition(importlib.import_module(node.module), name)
        if name in _names(node):
            return node, source.splitlines()
    raise LookupError(f"{module.__name__} does not define {name}")


def _names(node):
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    targets = [node.target] if isinstance(node, ast.AnnAssign) else getattr(node, "targets", [])
    return [part.id for each in targets for part in ast.walk(each) if isinstance(part, ast.Name)]


def _comment(node, lines):
    """The `#:` comment above a constant or a field."""
    above = (line.strip() for line in reversed(lines[: node.lineno - 1]))
    comment = takewhile(lambda line: line.startswith("#:"), above)
    return " ".join(line[2:].strip() for line in reversed(list(comment)))


def _markdown(docstring):
    """A numpydoc docstring, with its headings in bold and its lists as Markdown's."""
    text = re.sub(r"``(.+?)``", r"`\1`", docstring or "")
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", text, flags=re.M)
    parts = [summary.strip()]
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        entries = re.findall(r"^(\S.*)\n?((?: +.*\n?)*)", body, re.M)
        if heading in _LISTS and all(meaning for _, meaning in entries):
            body = "\n".join(f"- `{term}`: {' '.join(text.split())}" for term, text in entries)
        parts += [f"**{heading}**", body.strip()]
    return "\n\n".join(filter(None, parts))


def _signature(node, function):
    """The signature with its types as written, and the values of its plain defaults."""
    arguments = node.args
    parameters = inspect.signature(function).parameters
    given = {a.arg: a for a in (*arguments.args, *arguments.kwonlyargs)}
    positional = zip(reversed(arguments.args), reversed(arguments.defaults), strict=False)
    written = dict([*positional, *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)])
    words = []
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            words.append(f"*{name}")
        elif name in given.keys() - {"self", "cls"}:
            if arguments.kwonlyargs[:1] == [given[name]] and not arguments.vararg:
                words.append("*")
            default = written.get(given[name])
            if type(parameter.default) in (str, int, float):
                default = ast.Constant(parameter.default)
            word = name + _annotation(": ", given[name].annotation)
            words.append(word + (f" = {ast.unparse(default)}" if default else ""))
    # From the source, since `with_options` spells shared keywords out in the live signature.
    if arguments.kwarg:
        words.append(f"**{arguments.kwarg.arg}")
    returns = _annotation(" -> ", node.returns)
    line = f"{node.name}({', '.join(words)}){returns}"
    if len(line) > 88:
        listed = textwrap.indent("".join(f"{word},\n" for word in words), "    ")
        line = f"{node.name}(\n{listed}){returns}"
    return line


def _annotation(lead, node):
    return lead + ast.unparse(node).replace("'", "") if node else ""


def _function(node, function):
    return [f"```text\n{_signature(node, function)}\n```", _markdown(ast.get_docstring(node))]


def _class(node, lines, cls):
    fields, methods = [], []
    for member in node.body:
        name = next(iter(_names(member)), "_")
        if name == "__init__":
            fields += [_item(each, _comment(at, lines)) for each, at in _attributes(member)]
        if name.startswith("_"):
            continue
        if not isinstance(member, ast.FunctionDef):
            fields.append(_item(ast.unparse(member), _comment(member, lines)))
        elif inspect.isroutine(value := getattr(cls, name)) and callable(value):
            methods += [f"#### `{node.name}.{name}`", *_function(member, value)]
        else:
            summary = " ".join(_markdown(ast.get_docstring(member)).split())
            fields.append(_item(name + _annotation(": ", member.returns), summary))
    return [_markdown(ast.get_docstring(node)), "\n".join(fields), *methods]


def _attributes(constructor):
    """The public attributes that a constructor sets, each with its statement."""
    for node in constructor.body:
        for target in getattr(node, "targets", []):
            if isinstance(target, ast.Attribute) and not target.attr.startswith("_"):
                yield target.attr, node


def _item(code, meaning):
    return f"- `{code}`" + (f": {meaning}" if meaning else "")


def _entry(module, name):
    node, lines = _definition(module, name)
    value = getattr(module, name)
    if isinstance(node, ast.ClassDef):
        return _class(node, lines, value)
    if isinstance(node, ast.FunctionDef):
        return _function(node, value)
    shown = f"{name} = {value!r}" if type(value) in (str, int, float) else ast.unparse(node)
    return [f"```text\n{textwrap.fill(shown, 88)}\n```", _comment(node, lines)]


def reference():
    modules = list(public_modules())
    contents = [
        f"| [`{m.__name__}`](#{m.__name__.replace('.', '')}) | {m.__doc__.splitlines()[0]} |"
        for m, _ in modules
    ]
    parts = [HEAD.strip(), "\n".join(["| module | what it holds |", "|---|---|", *contents])]
    for module, names in modules:
        parts += [f"## `{module.__name__}`", _markdown(inspect.getdoc(module))]
        for name in names:
            parts += [f"### `{name}`", *_entry(module, name)]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
