"""The names that may stand before a parenthesis in a read."""

from sayso.policy.sql.results import Dialect


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SHARED_SYNTAX = words("""
    all and as between case cast check default distinct else except exists from group having in intersect
    limit not on or select then union unique using values when where
""")

# Keywords that the engine never takes for the name of a user's function.
SYNTAX: dict[Dialect, frozenset[str]] = {
    "postgres": _SHARED_SYNTAX
    | words("""
        any array bit both char character coalesce current_time current_timestamp dec decimal extract float
        for greatest grouping interval lateral leading least localtime localtimestamp normalize nullif
        numeric offset overlay position returning row some substring symmetric time timestamp to trailing
        treat trim varchar with
    """),
    "mysql": _SHARED_SYNTAX
    | words("""
        binary by char decimal div for index interval join json_table key lateral like match partition regexp rlike row
        set varchar xor
    """),
    "sqlite": _SHARED_SYNTAX | words("is join returning set"),
}

_SHARED_FUNCTIONS = words("""
    abs acos asin atan atan2 avg ceil ceiling cos count cume_dist date degrees dense_rank exp first_value
    floor lag last_value lead length ln log log10 lower ltrim max min mod nth_value ntile percent_rank pi pow
    power radians rank replace round row_number rtrim sign sin sqrt substr substring sum tan upper
""")

# Built-ins that change nothing, wait for nothing, open no file and run no SQL given as text. Each is in
# every supported version of its engine, for otherwise the name would be free for a user's function.
FUNCTIONS: dict[Dialect, frozenset[str]] = {
    "postgres": _SHARED_FUNCTIONS
    | words("""
        age array_agg array_append array_cat array_dims array_fill array_length array_lower array_ndims
        array_position array_positions array_prepend array_remove array_replace array_to_json array_to_string
        array_upper ascii bit_and bit_length bit_or bool_and bool_or btrim cardinality cbrt char_length
        character_length chr clock_timestamp col_description concat concat_ws convert_from convert_to corr
        cot covar_pop covar_samp current_database current_schema current_schemas current_setting date_bin
        date_part date_trunc daterange decode div encode enum_first enum_last enum_range every factorial
        family format format_type gcd gen_random_uuid generate_series generate_subscripts
        has_column_privilege has_database_privilege has_function_privilege has_schema_privilege
        has_table_privilege host inet_client_addr inet_server_addr inet_server_port initcap int4range
        int8range isempty isfinite json_agg json_array_elements json_array_elements_text json_array_length
        json_build_array json_build_object json_each json_each_text json_extract_path json_extract_path_text
        json_object json_object_agg json_object_keys json_populate_record json_populate_recordset
        json_strip_nulls json_to_record json_to_recordset json_typeof jsonb_agg jsonb_array_elements
        jsonb_array_elements_text jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each
        jsonb_each_text jsonb_exists jsonb_extract_path jsonb_extract_path_text jsonb_insert jsonb_object
        jsonb_object_agg jsonb_object_keys jsonb_path_exists jsonb_path_match jsonb_path_query
        jsonb_path_query_array jsonb_path_query_first jsonb_populate_record jsonb_populate_recordset
        jsonb_pretty jsonb_set jsonb_strip_nulls jsonb_to_record jsonb_to_recordset jsonb_typeof justify_days
        justify_hours justify_interval lcm left lpad make_date make_interval make_time make_timestamp
        make_timestamptz masklen md5 mode network now num_nonnulls num_nulls numrange obj_description
        octet_length percentile_cont percentile_disc pg_backend_pid pg_blocking_pids pg_column_size
        pg_current_wal_lsn pg_database_size pg_encoding_to_char pg_function_is_visible pg_get_constraintdef
        pg_get_expr pg_get_function_arguments pg_get_function_identity_arguments pg_get_function_result
        pg_get_functiondef pg_get_indexdef pg_get_partkeydef pg_get_serial_sequence pg_get_triggerdef
        pg_get_userbyid pg_get_viewdef pg_has_role pg_indexes_size pg_is_in_recovery pg_last_wal_receive_lsn
        pg_last_wal_replay_lsn pg_last_xact_replay_timestamp pg_postmaster_start_time pg_relation_size
        pg_size_bytes pg_size_pretty pg_table_is_visible pg_table_size pg_tablespace_size
        pg_total_relation_size pg_type_is_visible pg_typeof pg_wal_lsn_diff phraseto_tsquery plainto_tsquery
        quote_ident quote_literal quote_nullable random regexp_match regexp_matches regexp_replace
        regexp_split_to_array regexp_split_to_table regr_avgx regr_avgy regr_count regr_intercept regr_r2
        regr_slope repeat reverse right row_to_json rpad scale setweight sha256 sha512 shobj_description
        split_part starts_with statement_timestamp stddev stddev_pop stddev_samp string_agg string_to_array
        string_to_table strpos timezone to_char to_date to_hex to_json to_jsonb to_number to_regclass
        to_regtype to_timestamp to_tsquery to_tsvector transaction_timestamp translate trim_scale trunc
        ts_headline ts_rank ts_rank_cd tsrange tstzrange unnest var_pop var_samp variance version
        websearch_to_tsquery width_bucket
    """),
    "mysql": _SHARED_FUNCTIONS
    | words("""
        adddate addtime ascii bin bit_and bit_count bit_length bit_or bit_xor char_length character_length
        charset coalesce collation concat concat_ws connection_id conv convert convert_tz cot crc32 curdate
        current_date current_time current_timestamp current_user curtime database date_add date_format
        date_sub datediff day dayname dayofmonth dayofweek dayofyear elt extract field find_in_set format
        from_base64 from_days from_unixtime greatest group_concat hex hour if ifnull inet_aton inet_ntoa
        instr isnull json_array json_arrayagg json_contains json_contains_path json_depth json_extract
        json_insert json_keys json_length json_merge_patch json_object json_objectagg json_overlaps
        json_quote json_remove json_replace json_search json_set json_type json_unquote json_valid json_value
        last_day lcase least left locate log2 lpad makedate maketime md5 microsecond mid minute month
        monthname now nullif octet_length period_add period_diff position quarter quote rand regexp_instr
        regexp_replace regexp_substr repeat reverse right rpad schema sec_to_time second sha1 sha2 soundex
        space std stddev stddev_pop stddev_samp str_to_date strcmp subdate substring_index subtime sysdate
        time time_format time_to_sec timediff timestamp timestampadd timestampdiff to_base64 to_days trim
        truncate ucase unhex unix_timestamp user utc_date utc_time utc_timestamp uuid var_pop var_samp
        variance version week weekday weekofyear year yearweek
    """),
    # SQL cannot define a function in SQLite, so names that only newer versions have are safe too.
    "sqlite": _SHARED_FUNCTIONS
    | words("""
        changes char coalesce concat concat_ws datetime format glob group_concat hex ifnull iif instr json
        json_array json_array_length json_each json_extract json_group_array json_group_object json_insert
        json_object json_patch json_quote json_remove json_replace json_set json_tree json_type json_valid
        julianday last_insert_rowid like likely log2 nullif octet_length pragma_table_info printf quote random
        randomblob sqlite_version strftime string_agg time timediff total total_changes trim trunc typeof unhex unicode
        unixepoch unlikely zeroblob
    """),
}

# With a gap before the parenthesis, MySQL takes these for the names of stored functions.
MYSQL_NEEDS_NO_GAP = words("""
    adddate bit_and bit_or bit_xor cast count curdate curtime date_add date_sub extract group_concat
    json_arrayagg json_objectagg max mid min now position std stddev stddev_pop stddev_samp subdate substr
    substring sum sysdate trim var_pop var_samp variance
""")

# SQLite's pragmas that only read, whatever their argument.
PRAGMAS_ON_A_TABLE = words("""
    foreign_key_check foreign_key_list index_list integrity_check quick_check table_info table_list table_xinfo
""")
READING_PRAGMAS = PRAGMAS_ON_A_TABLE | words("""
    collation_list compile_options database_list function_list index_info index_xinfo module_list pragma_list
""")
# Those that read only when they have no argument.
SETTING_PRAGMAS = words("""
    application_id auto_vacuum busy_timeout cache_size data_version encoding foreign_keys freelist_count
    journal_mode page_count page_size query_only schema_version synchronous user_version
""")

# PostgreSQL reads x.f as f(x). A user's function cannot be told from a column, but these built-ins can.
EFFECTFUL_PREFIXES = ("pg_", "binary_upgrade_", "brin_", "gin_", "dblink")
EFFECTFUL_NAMES = words("""
    currval lo_close lo_creat lo_create lo_get lo_import lo_tell lo_tell64 lo_unlink nextval setseed ts_stat
""")

# PostgreSQL's catalogue calls these volatile, though they only report.
_POSTGRES_REPORTS = ("pg_stat_get_", "pg_current_wal_", "pg_control_", "pg_get_", "pg_is_", "pg_last_")
_POSTGRES_REPORTING = words("""
    pg_config pg_lock_status pg_partition_ancestors pg_partition_tree pg_prepared_xact pg_safe_snapshot_blocking_pids
    pg_sequence_last_value pg_xact_commit_timestamp pg_xact_status timeofday txid_status
    clock_timestamp gen_random_uuid random random_normal uuidv4 uuidv7
""")


def only_reads_in_postgres(built_in: str) -> bool:
    return (
        built_in in FUNCTIONS["postgres"]
        or built_in in _POSTGRES_REPORTING
        or built_in.startswith(_POSTGRES_REPORTS)
    )
