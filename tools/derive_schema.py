"""Recovers tflite.fbs and circle.fbs from the Python bindings in two wheels: derive_schema.py WHEELS OUTPUT.

No package holds the schemas themselves, but the code that flatc generated from them shows every slot, type and
default. That code is only read, never run.
"""

import re
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Source:
    name: str
    identifier: str
    wheel: str
    prefix: str  # Of the files in the wheel that hold the bindings.


SOURCES = (
    Source("tflite", "TFL3", "ai_edge_litert-*.whl", "ai_edge_litert/schema_py_generated"),
    Source("circle", "CIR0", "circle_schema-*.whl", "circle_schema/v0_10/circle/"),
)

# Fields that Circle calls otherwise. They get TFLite's names, so that one graph serves both.
RENAMED = {"adjoint_lhs": "adj_x", "adjoint_rhs": "adj_y"}

Definitions = dict[str, str]  # The text of each top-level class and function, by name.


def read_definitions(wheel: Path, prefix: str) -> Definitions:
    with zipfile.ZipFile(wheel) as archive:
        names = sorted(name for name in archive.namelist() if name.startswith(prefix) and name.endswith(".py"))
        text = "\n".join(archive.read(name).decode() for name in names)
    blocks = re.split(r"^(?=class |def )", text, flags=re.MULTILINE)[1:]
    return {first(r"\w+ (\w+)", block): block for block in blocks}


def first(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    if match is None:
        raise ValueError(f"the bindings have an unknown form: no {pattern} in {text[:200]!r}")
    return match[1]


def field_name(getter: str) -> str:
    name = re.sub(r"(?<=.)(?=[A-Z])", "_", getter).lower()
    return RENAMED.get(name, name)


def field_type(table: str, getter: str, method: str, definitions: Definitions) -> str:
    """What follows the colon in a field's declaration."""
    if "_tab.Union(" in method:
        return first(rf"(?i)(\w+)Creator\(self\.{getter}Type", definitions[table + "T"])
    is_vector = method.startswith(f"{getter}(self, j")
    default = ""
    if "_tab.String(" in method:
        element = "string"
    elif "obj = " in method:
        element = first(r"obj = (\w+)\(\)", method)
    else:
        element = first(r"Get\(flatbuffers\.number_types\.(\w+)Flags", method).lower()
        default = " = " + re.findall(r"return (\S+)", method)[-1].lower()
    return f"[{element}]" if is_vector else element + default


def declare_table(table: str, definitions: Definitions) -> str:
    slot_count = int(first(r"StartObject\((\d+)\)", definitions[table + "Start"]))
    fields = {slot: f"unused_{slot}: int (deprecated)" for slot in range(slot_count)}
    for method in definitions[table].split("\n    def ")[1:]:
        getter = first(r"(\w+)", method)
        if f"{table}Add{getter}" not in definitions:
            continue
        slot = int(first(r"Offset\((\d+)\)", method)) // 2 - 2
        fields[slot] = f"{field_name(getter)}: {field_type(table, getter, method, definitions)}"
        if "_tab.Union(" in method:
            del fields[slot - 1]  # flatc adds a union's tag by itself.
    return f"table {table} {{\n" + "".join(f"  {field};\n" for field in fields.values()) + "}\n"


def declare_constants(name: str, constants: list[tuple[str, str]], is_union: bool) -> str:
    if is_union:
        constants = [(member, number) for member, number in constants if member != "NONE"]
    head = f"union {name}" if is_union else f"enum {name} : int"
    return head + " {\n" + "".join(f"  {member} = {number},\n" for member, number in constants) + "}\n"


def derive(definitions: Definitions, identifier: str) -> str:
    enumerations, tables = [], []
    for name, text in definitions.items():
        if not text.startswith("class "):
            continue
        if "__slots__ = ['_tab']" in text:
            tables.append(declare_table(name, definitions))
        elif constants := re.findall(r"^    (\w+) = (-?\d+)$", text, re.MULTILINE):
            enumerations.append(declare_constants(name, constants, is_union=name + "Creator" in definitions))
    return "\n".join([*enumerations, *tables, f'root_type Model;\nfile_identifier "{identifier}";\n'])


def main(wheels: Path, output: Path) -> None:
    for source in SOURCES:
        (wheel,) = wheels.glob(source.wheel)
        schema = derive(read_definitions(wheel, source.prefix), source.identifier)
        (output / f"{source.name}.fbs").write_text(schema)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
