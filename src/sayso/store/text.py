"""Searching text that is stored as bytes."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class Decoded(FunctionElement[str]):
    type = sa.String()
    inherit_cache = True


@compiles(Decoded)
def _cast(element: Decoded, compiler: SQLCompiler, **options: Any) -> str:
    return f"CAST({compiler.process(element.clauses, **options)} AS TEXT)"


@compiles(Decoded, "postgresql")
def _convert(element: Decoded, compiler: SQLCompiler, **options: Any) -> str:
    return f"convert_from({compiler.process(element.clauses, **options)}, 'UTF8')"
