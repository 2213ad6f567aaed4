"""A user's .proto files, compiled by protoc into message types."""

import re
import subprocess
import sys
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from capsift import paths
from capsift.cache import identity
from capsift.errors import InvalidParameter, suggestion
from capsift.model import Side
from capsift.settings import Settings

if TYPE_CHECKING:
    from google.protobuf.descriptor import Descriptor, FileDescriptor, MethodDescriptor
    from google.protobuf.message import Message

# `import "other.proto"`, with a group for the file's name.
_IMPORT = re.compile(rb"""\bimport\s*(?:public|weak)?\s*["']([^"'\n]+)["']""")
# In protoc's errors: the file, line and column of a fault, or a file that is missing.
_FAULT = re.compile(r"^(?P<position>.*\.proto:\d+:\d+): |^(?P<missing>.*\.proto): File not found", re.MULTILINE)
_DESCRIPTORS = ".descriptors"
_MAX_LISTED_TYPES = 40
_MAX_LISTED_FILES = 20


class _ProtoFile(NamedTuple):
    path: Path
    root: Path
    """The folder of imports in which it was found. A link or `..` may have led `path` out of it."""

    @property
    def import_name(self) -> str:
        """Its path from its root. Empty if it lies outside."""
        return self.path.relative_to(self.root).as_posix() if self.path.is_relative_to(self.root) else ""


class Schema:
    """The message types and services of a .proto file and its imports."""

    def __init__(self, descriptor_set: bytes, files: list[Path]) -> None:
        from google.protobuf import descriptor_pb2, descriptor_pool

        self.files = files
        """The .proto file, and then those that it imports."""
        pool = descriptor_pool.DescriptorPool()
        compiled_files = descriptor_pb2.FileDescriptorSet.FromString(descriptor_set).file
        file_descriptors = [pool.AddSerializedFile(file.SerializeToString()) for file in compiled_files]
        self._messages = _messages_in(file_descriptors)
        self._methods = _methods_in(file_descriptors)
        # The messages of the .proto file itself, which protoc puts after its imports.
        self._own_messages: list[Descriptor] = list(file_descriptors[-1].message_types_by_name.values())

    def for_call(self, path: str, side: Side) -> "type[Message] | None":
        """Return the type that a service in the schema gives this side of a call to this URL path."""
        service_and_method = "/".join(path.split("/")[-2:])
        method = self._methods.get(service_and_method)
        if method is None:
            return None
        if side == "request":
            return _class_of(method.input_type)
        return _class_of(method.output_type)

    def named(self, name: str) -> "type[Message]":
        """Return the type with this full or short name; without a name, the file's only message.

        Raises InvalidParameter unless exactly one fits.
        """
        name = name.lstrip(".")
        fitting = self._fitting(name)
        if len(fitting) == 1:
            return _class_of(fitting[0])
        if fitting:
            problem = "Several messages fit"
            offered = fitting
        else:
            problem = f"The schema has no message {name}"
            offered = self._own_messages
        names = [message.full_name for message in offered]
        choices = ", ".join(names[:_MAX_LISTED_TYPES])
        raise InvalidParameter(f"{problem}.{suggestion(name, names)} Set proto_type to one of: {choices}.")

    def _fitting(self, name: str) -> "list[Descriptor]":
        if not name:
            return self._own_messages
        exact = [message for message in self._messages if message.full_name == name]
        if exact:
            return exact
        return [message for message in self._messages if message.full_name.endswith(f".{name}")]


def _messages_in(files: "list[FileDescriptor]") -> "list[Descriptor]":
    """Return the files' message types, followed by those nested in them."""
    messages: list[Descriptor] = []
    for file in files:
        messages += file.message_types_by_name.values()
    for message in messages:  # the list grows during the loop, so this reaches every depth
        messages.extend(message.nested_types)
    return messages


def _methods_in(files: "list[FileDescriptor]") -> "dict[str, MethodDescriptor]":
    """Return the methods of the files' services, by names such as `shop.Cart/AddItem`."""
    methods = {}
    for file in files:
        for service in file.services_by_name.values():
            for method in service.methods:
                methods[f"{service.full_name}/{method.name}"] = method
    return methods


def _class_of(descriptor: "Descriptor") -> "type[Message]":
    from google.protobuf import message_factory

    return message_factory.GetMessageClass(descriptor)


def locate(settings: Settings, proto_file: str, root: Path | None) -> Path:
    """Return the file, which may be named relative to the root.

    Raises a CapsiftError if it is missing or may not be read.
    """
    if root and (root / proto_file).exists():
        path = paths.allowed(settings, root / proto_file)
    else:
        path = paths.allowed(settings, proto_file)
    if path.is_dir():
        names = sorted(file.name for file in path.glob("*.proto"))
        listed = ", ".join(names[:_MAX_LISTED_FILES]) or "none"
        raise InvalidParameter(f"proto_file is a folder. Name one of its .proto files: {listed}.")
    return paths.readable(settings, path)


def load(settings: Settings, proto_file: str, proto_root: str = "") -> Schema:
    """Compile the file, unless that was done before. Raises InvalidParameter if it does not compile.

    Imports are looked for under `proto_root`, which is the file's own folder unless given.
    """
    root = paths.folder(settings, proto_root) if proto_root else None
    file = locate(settings, proto_file, root)
    roots = _import_roots(file, root)
    main = _ProtoFile(file, next(folder for folder in roots if file.is_relative_to(folder)))
    imports = _imports_of(settings, main, roots)
    return _compiled(main, imports, tuple(identity([file, *(imported.path for imported in imports)])))


def _imports_of(settings: Settings, main: _ProtoFile, roots: tuple[Path, ...]) -> tuple[_ProtoFile, ...]:
    """Return the other files that `main` imports, directly or not."""
    files = [main]
    for importer in files:  # the list grows during the loop, so this reaches the imports of imports
        for name in _IMPORT.findall(importer.path.read_bytes()):
            imported = _find_import(settings, name.decode(errors="replace"), roots)
            if imported and imported not in files:
                files.append(imported)
    return tuple(file for file in files if file != main)


def _import_roots(file: Path, root: Path | None) -> tuple[Path, ...]:
    if root is None:
        return (file.parent,)
    if file.is_relative_to(root):
        return (root,)
    return (file.parent, root)


def _find_import(settings: Settings, name: str, roots: tuple[Path, ...]) -> _ProtoFile | None:
    for root in roots:
        path = paths.allowed(settings, root / name)
        if path.is_file():
            return _ProtoFile(path, root)
    return None


@lru_cache(maxsize=16)
def _compiled(main: _ProtoFile, imports: tuple[_ProtoFile, ...], _identity: object) -> Schema:
    """Compile `main` with its imports. `_identity` only makes the cache miss when a file has changed."""
    files = [main, *imports]
    with tempfile.TemporaryDirectory() as folder:
        # protoc gets copies of the files that were checked, so no import can lead it elsewhere.
        for file in files:
            if file.import_name:
                copy = Path(folder, file.import_name)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(file.path.read_bytes())
        protoc = _run_protoc(folder, main.import_name)
        if protoc.returncode:
            where = _fault_location(protoc.stderr)
            raise InvalidParameter(
                f"{main.path.name} does not compile{where}. Check it, and proto_root for its imports."
            )
        return Schema(Path(folder, _DESCRIPTORS).read_bytes(), [file.path for file in files])


def _run_protoc(folder: str, name: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, "-P", "-m", "grpc_tools.protoc", "-I.", "--include_imports", f"-o{_DESCRIPTORS}", f"./{name}"],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )


def _fault_location(errors: str) -> str:
    """Return where protoc failed, in parentheses, or an empty string if it does not say.

    The text of protoc's error is withheld, because it quotes the file, which may not be a schema at all.
    """
    fault = _FAULT.search(errors)
    if not fault:
        return ""
    if fault["position"]:
        return f" (at {fault['position']})"
    return f" ({fault['missing']} was not found)"
