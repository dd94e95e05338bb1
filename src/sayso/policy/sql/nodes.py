"""The sqlglot nodes that are understood, by exact type, so that a new one is held."""

from sayso.policy.sql.vocabulary import words

IN_QUERIES = words("""
    Add Alias All And Anonymous Any Array AtTimeZone Between BitwiseNot Boolean Bracket Case Cast Ceil
    CharacterSet Chr Collate Column ColumnDef Concat CTE Cube CurrentCatalog CurrentDate CurrentRole
    CurrentSchema CurrentTime CurrentTimestamp CurrentUser DataType DataTypeParam Decode Distinct Div Dot DPipe EQ
    Escape Except Exists Extract Fetch Filter Floor From Glob Group GroupConcat GroupingSets Having Identifier
    If ILike In IndexTableHint Initcap IntDiv Intersect Interval IntervalSpan Introducer Is Join JSONArrayAgg
    JSONArrayContains JSONColumnDef JSONKeyValue JSONObject JSONObjectAgg JSONPath JSONPathKey JSONPathRoot
    JSONSchema JSONTable JSONValue Kwarg Lateral Like Limit LimitOptions Literal Localtime Localtimestamp LT
    Match MatchAgainst Mod Mul Neg Normalize Not Null NullSafeEQ NullSafeNEQ ObjectIdentifier Offset Or Order
    Ordered Overlaps Overlay Paren Partition PseudoType RegexpLike Rollup Select SessionUser SimilarTo Slice
    Star StrPosition Sub Subquery Substring Table TableAlias TableSample Trim Tuple Union Unnest UtcDate
    UtcTime UtcTimestamp Values Var Where Window WindowSpec With WithinGroup Xor
""")

# Each of these yields an effect, or is found only under one that does.
IN_WRITES = IN_QUERIES | words("""
    Delete Insert Into Lock Merge OnConflict Returning Schema Update When Whens
""")
