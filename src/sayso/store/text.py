"""Text in the store: what a column can hold, and searching what is kept as bytes."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class String(sa.TypeDecorator[str]):
    """PostgreSQL's text cannot hold NUL, so on every database a visible symbol stands for it."""

    impl = sa.String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\N{SYMBOL FOR NULL}")


class Decoded(FunctionElement[str]):
    type = sa.String()
    inherit_cache = True


@compiles(Decoded)
def _cast(element: Decoded, compiler: SQLCompiler, **options: Any) -> str:
    return f"CAST({compiler.process(element.clauses, **options)} AS TEXT)"


@compiles(Decoded, "postgresql")
def _convert(element: Decoded, compiler: SQLCompiler, **options: Any) -> str:
    return f"convert_from({compiler.process(element.clauses, **options)}, 'UTF8')"
