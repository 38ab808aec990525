-- JSON values to their stored forms and back. `Column` in schema.py defines the forms.

CREATE FUNCTION casestore_internal.is_numeric(type text) RETURNS boolean LANGUAGE sql IMMUTABLE
AS $$ SELECT type IN ('integer', 'float', 'decimal', 'duration') $$;

-- As Python writes it. jsonb would put shorter keys first.
CREATE FUNCTION casestore_internal.json_text(value jsonb)
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN CASE jsonb_typeof(value)
        WHEN 'object' THEN format('{%s}', (
            SELECT string_agg(to_jsonb(e.key)::text || ': ' || casestore_internal.json_text(e.item),
                ', ' ORDER BY e.key COLLATE "C")
            FROM jsonb_each(value) e(key, item)))
        WHEN 'array' THEN format('[%s]', (
            SELECT string_agg(casestore_internal.json_text(e.item), ', ')
            FROM jsonb_array_elements(value) e(item)))
        ELSE value::text END;
END $$;

-- The canonical text of a date or datetime; NULL if it is not one.
CREATE FUNCTION casestore_internal.moment_text(col casestore_data.columns, plain text)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- ISO 8601 alone: other spellings would be read by the session's settings. Nanoseconds are
    -- set aside, because Postgres would round them away.
    parts text[] := regexp_match(plain, '^([0-9]{4}-[0-9]{2}-[0-9]{2}'
        '(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:[.][0-9]{1,6})?)?)?)'
        '((?<=[.][0-9]{6})[0-9]{1,3})? ?((?<=:.*)(?:Z|UTC|[-+][0-9:]+))?$', 'i');
    zoned text := concat(parts[1], ' ', parts[3]);
    moment timestamp;
BEGIN
    IF parts IS NULL OR NOT pg_input_is_valid(zoned, 'timestamptz') THEN
        RETURN NULL;
    ELSIF col.type = 'datetime' AND col.timezone IS NULL AND parts[3] IS NOT NULL THEN
        PERFORM casestore_internal.refuse('invalid_parameter_value',
            format('%L has a time zone, and %L has none.', plain, col.name), 'Remove the zone.');
    END IF;
    moment := CASE
        WHEN col.timezone IS NULL THEN parts[1]::timestamp
        WHEN parts[3] IS NOT NULL THEN zoned::timestamptz AT TIME ZONE 'UTC'
        WHEN col.timezone ~ '[-+][0-9]{2}:[0-9]{2}$'
            THEN parts[1]::timestamp - substring(col.timezone FROM '[-+][0-9:]+$')::interval
        ELSE parts[1]::timestamp AT TIME ZONE col.timezone AT TIME ZONE 'UTC' END;
    RETURN CASE
        WHEN col.type = 'datetime' THEN to_char(moment, 'YYYY-MM-DD"T"HH24:MI:SS.US')
            || coalesce(nullif(rpad(parts[2], 3, '0'), '000'), '')
        WHEN moment = moment::date THEN to_char(moment, 'YYYY-MM-DD') END;
END $$;

CREATE FUNCTION casestore_internal.to_text(col casestore_data.columns, value jsonb)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    plain text := value #>> '{}';
    canonical text;
BEGIN
    IF plain IS NULL THEN
        RETURN NULL;
    ELSIF octet_length(plain) > @MAX_CELL_BYTES@ THEN
        PERFORM casestore_internal.refuse('program_limit_exceeded',
            format('The value of %L is longer than @MAX_CELL_BYTES@ bytes.', col.name),
            'Shorten it.');
    ELSIF col.type = 'text' AND jsonb_typeof(value) IN ('string', 'boolean') THEN
        RETURN plain;
    ELSIF jsonb_typeof(value) = 'number' AND col.type IN ('json', 'text') THEN
        RETURN trim_scale(plain::numeric)::text;
    ELSIF col.type = 'json' THEN
        RETURN casestore_internal.json_text(value);
    END IF;

    plain := btrim(plain);
    IF plain = '' THEN
        RETURN NULL;
    ELSIF jsonb_typeof(value) IN ('array', 'object') THEN
        canonical := NULL;
    ELSIF casestore_internal.is_numeric(col.type) THEN
        IF jsonb_typeof(value) = 'boolean' THEN
            RETURN value::boolean::integer::text;
        ELSIF col.role = 'id' AND plain ~ '^0[0-9]' THEN
            canonical := NULL;  -- 007 is not the id 7
        ELSIF pg_input_is_valid(plain, 'float8') AND pg_input_is_valid(plain, 'numeric') THEN
            RETURN nullif(trim_scale(plain::numeric)::text, 'NaN');
        ELSIF col.type = 'duration' AND plain ~* '[:dhms]' AND pg_input_is_valid(plain, 'interval')
        THEN
            canonical := trim_scale(extract(epoch FROM plain::interval));
        END IF;
    ELSIF col.type = 'boolean' THEN
        plain := regexp_replace(plain, '[.]0+$', '');
        canonical := CASE WHEN pg_input_is_valid(plain, 'boolean') THEN plain::boolean END;
    ELSIF col.type IN ('date', 'datetime') THEN
        canonical := casestore_internal.moment_text(col, plain);
    ELSIF col.type = 'uuid' THEN
        canonical := CASE WHEN pg_input_is_valid(plain, 'uuid') THEN plain::uuid END;
    ELSIF col.type = 'bytes' THEN
        canonical := substring(lower(plain) FROM E'^(?:\\\\x)?((?:[0-9a-f]{2})*)$');
    ELSIF plain ~ '^[0-9]{2}:[0-9:.]+([-+][0-9:]+)?$' AND pg_input_is_valid(plain, 'time') THEN
        canonical := concat(
            replace(to_char(plain::time, 'HH24:MI:SS.US'), '.000000', ''),
            substring(plain FROM '[-+].*'));
    END IF;
    IF canonical IS NULL THEN
        PERFORM casestore_internal.refuse('invalid_parameter_value',
            format('%s is not a value of %L, which is of type %s.',
                left(value::text, 60), col.name, col.type),
            'Give one plain value, a date as YYYY-MM-DD, or null for a missing one.');
    END IF;
    RETURN canonical;
END $$;

CREATE FUNCTION casestore_internal.to_number(col casestore_data.columns, value jsonb)
RETURNS float8 LANGUAGE plpgsql STABLE AS $$
DECLARE
    canonical text := casestore_internal.to_text(col, value);
BEGIN
    RETURN CASE col.type
        WHEN 'boolean' THEN canonical::boolean::integer::float8
        WHEN 'date' THEN (canonical::date - date '1970-01-01')::float8
        WHEN 'datetime' THEN extract(epoch FROM canonical::timestamp)::float8
        ELSE canonical::float8 END;
END $$;

CREATE FUNCTION casestore_internal.text_as_json(type text, timezone text, canonical text)
RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN casestore_internal.is_numeric(type) THEN to_jsonb(canonical::numeric)
        WHEN type IN ('boolean', 'json') THEN canonical::jsonb
        WHEN timezone IS NOT NULL THEN to_jsonb(canonical || 'Z')
        ELSE to_jsonb(canonical) END
$$;

CREATE FUNCTION casestore_internal.number_as_json(type text, timezone text, number float8)
RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN number = 'NaN' THEN NULL
        WHEN type = 'boolean' THEN to_jsonb(number <> 0)
        WHEN type = 'date' THEN to_jsonb(date '1970-01-01' + number::integer)
        WHEN type = 'datetime' AND timezone IS NULL
            THEN to_jsonb(to_timestamp(number) AT TIME ZONE 'UTC')
        WHEN type = 'datetime' THEN to_jsonb(to_timestamp(number))
        ELSE to_jsonb(number) END
$$;

CREATE FUNCTION casestore_internal.column_with_role(case_set integer, role text)
RETURNS casestore_data.columns LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT c FROM casestore_data.columns c
        WHERE c.case_set = column_with_role.case_set AND c.role = column_with_role.role LIMIT 1);
END $$;

CREATE FUNCTION casestore_internal.as_array(value jsonb) RETURNS jsonb LANGUAGE sql STABLE
AS $$ SELECT CASE jsonb_typeof(value) WHEN 'array' THEN value ELSE jsonb_build_array(value) END $$;

CREATE FUNCTION casestore_internal.to_texts(col casestore_data.columns, list jsonb)
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT casestore_internal.to_text(col, e.value)
        FROM jsonb_array_elements(casestore_internal.as_array(list)) e);
END $$;

-- Ids as the role knows them: the user's own, positions where there are none, or pseudonyms.
CREATE FUNCTION casestore_internal.canonical_ids(policy casestore_data.policies, ids jsonb)
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    col casestore_data.columns := casestore_internal.column_with_role(policy.case_set, 'id');
BEGIN
    IF policy.pseudonymous_ids OR col.type IS NULL THEN
        col.name := 'id';
        col.type := 'text';
    END IF;
    RETURN casestore_internal.to_texts(col, ids);
END $$;
