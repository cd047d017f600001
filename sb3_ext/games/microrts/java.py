"""The Java machine. It starts on first use and cannot start twice, so nothing here ever stops it."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sb3_ext.games.microrts.download import JARS, engine_folder
from sb3_ext.util.errors import InputError, import_extra

_OPTIONS = (
    "-Djava.awt.headless=true",
    "-XX:+UseSerialGC",  # one thread
    "-Xmn32m",
    "-Xms96m",
    "-XX:-UsePerfData",  # no files in the temporary folder
    "-Xrs",  # signals are Python's
)


def _spare_pythons_collector(jpype: Any) -> None:
    """JPype answers each Java collection with a full Python one, which with torch loaded takes a fifth of training.

    It learns of them through one reference, and has no setting for this. Python's own collections go on as usual.
    """
    queue = jpype.JClass("org.jpype.ref.JPypeReferenceQueue")
    with suppress(jpype.JClass("java.lang.NoSuchFieldException")):  # a later JPype would only be slower
        sentinel = queue.class_.getDeclaredField("sentinel")
        sentinel.setAccessible(True)
        sentinel.get(queue.getInstance()).clear()


@cache
def start() -> Path:
    """Returns the engine's folder."""
    jpype = import_extra("jpype", "microrts")
    try:
        library = jpype.getDefaultJVMPath()
        folder = engine_folder()
        for name in JARS:
            jpype.addClassPath(folder / name)
        if not jpype.isJVMStarted():
            jpype.startJVM(library, *_OPTIONS, convertStrings=False, interrupt=False)
            _spare_pythons_collector(jpype)
    except (jpype.JVMNotFoundException, jpype.JVMNotSupportedException, RuntimeError) as error:
        raise InputError(
            "µRTS needs Java 11 or newer. Install it (apt install default-jre-headless, or brew install openjdk), "
            f"or set JAVA_HOME to where it is. JPype said: {error}"
        ) from None
    # coacAI and the engine itself print on most ticks.
    silence = jpype.JClass("java.io.PrintStream")(jpype.JClass("java.io.OutputStream").nullOutputStream())
    jpype.JClass("java.lang.System").setOut(silence)
    jpype.JClass("java.lang.System").setErr(silence)
    return folder


@cache
def java_class(name: str) -> Any:
    start()
    return import_extra("jpype", "microrts").JClass(name)


@cache
def unit_types() -> Any:
    """The original table, whose damage is not random. Units are compared by its entries, so there is only one."""
    return java_class("rts.units.UnitTypeTable")()


def share(array: np.ndarray) -> Any:
    """The engine's view of a contiguous int32 array: both sides read and write the same memory."""
    start()
    buffer = import_extra("jpype.nio", "microrts").convertToDirectBuffer(array.reshape(-1).view(np.uint8))
    ints = buffer.order(java_class("java.nio.ByteOrder").nativeOrder()).asIntBuffer()
    return java_class("util.NDBuffer")(ints, list(array.shape))


@cache
def private_field(class_name: str, name: str) -> Any:
    field = java_class(class_name).class_.getDeclaredField(name)
    field.setAccessible(True)
    return field
