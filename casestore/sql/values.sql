-- JSON values to their stored forms and back. `Column` in schema.py defines the forms.

CREATE FUNCTION casestore_internal.is_numeric(type text) RETURNS boolean LANGUAGE sql IMMUTABLE
AS $$ SELECT type IN ('integer', 'float', 'decimal', 'duration') $$;

CREATE FUNCTION casestore_internal.to_text(col casestore_data.columns, value jsonb)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    plain text := value #>> '{}';
    moment timestamp;
BEGIN
    IF plain IS NULL THEN
        RETURN NULL;
    ELSIF octet_length(plain) > @MAX_CELL_BYTES@ THEN
        PERFORM casestore_internal.refuse('program_limit_exceeded',
            format('The value of %L is longer than @MAX_CELL_BYTES@ bytes.', col.name), 'Shorten it.');
    ELSIF jsonb_typeof(value) = 'number' AND col.type IN ('json', 'text') THEN
        RETURN trim_scale(plain::numeric)::text;
    ELSIF col.type = 'json' THEN
        RETURN value::text;
    ELSIF jsonb_typeof(value) IN ('array', 'object') THEN
        NULL;
    ELSIF casestore_internal.is_numeric(col.type) THEN
        IF jsonb_typeof(value) = 'boolean' THEN
            RETURN value::boolean::integer::text;
        ELSIF pg_input_is_valid(plain, 'float8') AND pg_input_is_valid(plain, 'numeric') THEN
            RETURN nullif(trim_scale(plain::numeric)::text, 'NaN');
        END IF;
    ELSIF col.type = 'boolean' THEN
        plain := regexp_replace(plain, '[.]0+$', '');
        IF pg_input_is_valid(plain, 'boolean') THEN
            RETURN plain::boolean::text;
        END IF;
    ELSIF col.type IN ('date', 'datetime') THEN
        -- Other spellings would be read by the session's DateStyle.
        IF plain ~ '^[0-9]{4}-[0-9]{2}-[0-9]{2}' AND pg_input_is_valid(plain, 'timestamptz') THEN
            -- Postgres would round nanoseconds away.
            moment := CASE
                WHEN col.timezone IS NULL THEN micro.text::timestamp
                WHEN plain ~* '[0-9]:[0-9.:]+ ?([-+a-z].*)$'
                    THEN micro.text::timestamptz AT TIME ZONE 'UTC'
                WHEN col.timezone ~ '[-+][0-9]{2}:[0-9]{2}$' THEN micro.text::timestamp
                    - substring(col.timezone FROM '[-+][0-9:]+$')::interval
                ELSE micro.text::timestamp AT TIME ZONE col.timezone AT TIME ZONE 'UTC' END
            FROM regexp_replace(plain, '([.][0-9]{6})[0-9]+', E'\\1') micro(text);
            IF col.type = 'datetime' THEN
                RETURN to_char(moment, 'YYYY-MM-DD"T"HH24:MI:SS.US') || coalesce(nullif(
                    rpad(substring(plain FROM '[.][0-9]{6}([0-9]{1,3})'), 3, '0'), '000'), '');
            ELSIF moment = moment::date THEN
                RETURN to_char(moment, 'YYYY-MM-DD');
            END IF;
        END IF;
    ELSE
        RETURN CASE WHEN col.type = 'uuid' THEN lower(plain) ELSE plain END;
    END IF;
    PERFORM casestore_internal.refuse('invalid_parameter_value',
        format('%s is not a value of %L, which is of type %s.',
            left(value::text, 60), col.name, col.type),
        'Give one plain value, a date as YYYY-MM-DD, or null for a missing one.');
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
