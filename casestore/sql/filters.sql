-- Filters: a JSON object of conditions on columns, compiled to SQL about a row `c` of cases.
-- Values enter that SQL only as quoted literals, and names only as slot numbers.

-- Text whose byte order is the order of the values.
CREATE FUNCTION casestore_internal.sort_key(type text, canonical text)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN NOT casestore_internal.is_numeric(type) THEN left(canonical, 64)
        WHEN canonical NOT LIKE '-%' THEN 'p' || encode(float8send(canonical::float8), 'hex')
        ELSE 'n' || translate(encode(float8send(canonical::float8), 'hex'),
            '0123456789abcdef', 'fedcba9876543210') END
$$;

CREATE FUNCTION casestore_internal.pseudonym_sql(operand text)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('casestore_internal.pseudonym((SELECT casestore_internal.secret()), %s)', operand)
$$;

-- One column's condition. `lows` and `highs` are sort keys of ranges that hold all it accepts.
CREATE FUNCTION casestore_internal.compile_condition(
    policy casestore_data.policies, name text, condition jsonb,
    OUT predicate text, OUT role text, OUT slot integer, OUT lows text[], OUT highs text[]
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    col casestore_data.columns;
    operand text;
    orderable boolean;
    operator text;
    value jsonb;
    literals text[];
    test text;
BEGIN
    SELECT * INTO col FROM casestore_data.columns c
    WHERE c.case_set = policy.case_set AND c.ordinal <@ policy.columns AND c.role <> 'embedding'
        AND (c.name = compile_condition.name
            OR (c.role = 'label' AND compile_condition.name = 'label'))
    ORDER BY c.name = compile_condition.name DESC, c.ordinal LIMIT 1;
    IF NOT FOUND THEN
        PERFORM casestore_internal.refuse_unknown('column', name,
            '`casestore info` and the view casestore.features show the columns to filter on.');
    END IF;
    role := col.role;
    operand := CASE
        WHEN col.role IN ('label', 'id') THEN 'c.' || col.role
        WHEN col.role = 'metadata' THEN format('c.metadata[%s]', col.text_slot)
        WHEN col.text_slot IS NOT NULL THEN format('c.texts[%s]', col.text_slot)
        ELSE format('nullif(c.numbers[%s], ''NaN'')', col.number_slot) END;
    orderable := col.type <> 'json';
    IF casestore_internal.is_pseudonym(policy, col) THEN
        operand := casestore_internal.pseudonym_sql(operand);
        col.type := 'text';
        orderable := false;
    ELSIF col.role = 'metadata' AND orderable AND col.text_slot <= @INDEXED_METADATA_COLUMNS@ THEN
        slot := col.text_slot;
    END IF;

    IF jsonb_typeof(condition) <> 'object' THEN
        condition := jsonb_build_object('=', condition);
    ELSIF condition = '{}' THEN
        condition := '{"": null}';
    END IF;
    FOR operator, value IN SELECT * FROM jsonb_each(condition) LOOP
        operator := coalesce('{"eq": "=", "==": "=", "in": "=", "ne": "!=", "<>": "!=",
            "not": "!=", "not in": "!=", "not_in": "!=", "lt": "<", "le": "<=", "lte": "<=",
            "gt": ">", "ge": ">=", "gte": ">="}'::jsonb ->> lower(operator), operator);
        literals := CASE WHEN col.role = 'feature' AND col.text_slot IS NULL
            THEN ARRAY(SELECT casestore_internal.to_number(col, e.value)::text
                FROM jsonb_array_elements(casestore_internal.as_array(value)) e(value))
            ELSE casestore_internal.to_texts(col, value) END;

        IF operator IN ('=', '!=') THEN
            test := format('%s = ANY (%L)', operand, array_remove(literals, NULL));
            IF array_position(literals, NULL) IS NOT NULL THEN
                test := format('(%s OR %s IS NULL)', test, operand);
            ELSIF operator = '=' AND slot IS NOT NULL THEN
                lows := ARRAY(
                    SELECT casestore_internal.sort_key(col.type, unnest) FROM unnest(literals));
                highs := lows;
            END IF;
            IF operator = '!=' THEN
                test := format('(%s) IS NOT TRUE', test);
            END IF;
        ELSIF operator NOT IN ('<', '<=', '>', '>=') THEN
            PERFORM casestore_internal.refuse('invalid_parameter_value',
                format('The filter on %L has the unknown operator %L.', name, operator),
                'Use a value, a list, or an object of =, !=, <, <=, >, >=, "in" and "not in".');
        ELSIF NOT orderable OR jsonb_typeof(value) = 'array' OR literals[1] IS NULL THEN
            PERFORM casestore_internal.refuse('invalid_parameter_value',
                format('The filter on %L cannot use %s with %s.', name, operator, value),
                'A range needs one value per side, and a column that is not JSON or a pseudonym.');
        ELSE
            test := format('%s%s %s %L', operand, CASE
                WHEN casestore_internal.is_numeric(col.type) AND operand NOT LIKE 'nullif%'
                THEN '::numeric' END, operator, literals[1]);
            IF slot IS NOT NULL AND (lows IS NULL OR lows <> highs) THEN
                lows := coalesce(lows, '{""}');
                highs := coalesce(highs, '{NULL}');
                IF operator LIKE '<%' THEN
                    highs[1] := casestore_internal.sort_key(col.type, literals[1]);
                ELSE
                    lows[1] := casestore_internal.sort_key(col.type, literals[1]);
                END IF;
            END IF;
        END IF;
        predicate := concat_ws(' AND ', predicate, test);
    END LOOP;
END $$;

CREATE FUNCTION casestore_internal.conditions(policy casestore_data.policies, filter jsonb)
RETURNS TABLE (predicate text, role text, slot integer, lows text[], highs text[])
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF jsonb_typeof(filter) <> 'object' THEN
        PERFORM casestore_internal.refuse('invalid_parameter_value',
            'A filter must be a JSON object of conditions.',
            'For example: {"branch": "north", "decided_at": {"<": "2024-01-01"}}');
    END IF;
    RETURN QUERY SELECT c.*
    FROM jsonb_each(filter) f, casestore_internal.compile_condition(policy, f.key, f.value) c;
END $$;

CREATE FUNCTION casestore_internal.compile_filter(policy casestore_data.policies, filter jsonb)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT coalesce(string_agg(c.predicate, ' AND '), 'true')
    FROM casestore_internal.conditions(policy, filter) c
$$;

-- A policy's row filter is the owner's, so it may name any column.
CREATE FUNCTION casestore_internal.compile_row_filter(case_set integer, filter jsonb)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT casestore_internal.compile_filter(casestore_internal.full_policy(s), filter)
    FROM casestore_data.case_sets s WHERE s.id = case_set
$$;
