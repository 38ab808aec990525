-- The feature encoding, for analysts' queries and loaders' rows. similarity/encoding.py computes
-- the same from the same parameters.

CREATE FUNCTION casestore_internal.token(category text) RETURNS text LANGUAGE sql IMMUTABLE
AS $$ SELECT coalesce('=' || category, '') $$;

-- Takes a case's arrays, in which only the space's inputs need be set.
CREATE FUNCTION casestore_internal.encode(
    space casestore_data.spaces, numbers float8[], texts text[]
) RETURNS casestore_internal.point LANGUAGE plpgsql STABLE AS $$
DECLARE
    places integer[];
    coordinates float8[];
    unseen integer[];
    too_large integer;
    norm float8;
    dense float8[] := array_fill(0::float8, ARRAY[space.width]);
    sparse text;
    coordinate float8;
    point casestore_internal.point;
BEGIN
    SELECT array_agg(coalesce(e.place, e.spare_place)), array_agg(e.value),
        array_agg(e.ordinal) FILTER (WHERE e.place IS NULL),
        min(e.ordinal) FILTER (WHERE abs(e.value) > @MAX_COORDINATE@),
        sqrt(sum(least(greatest(abs(e.value), 1e-100), 1e100) ^ 2))
    INTO places, coordinates, unseen, too_large, norm
    FROM (
        SELECT f.ordinal, f.spare_place,
            CASE WHEN f.place IS NULL THEN (
                    SELECT c.place FROM casestore_data.categories c
                    WHERE c.space = f.space AND c.ordinal = f.ordinal
                        AND c.token = casestore_internal.token(texts[f.slot]))
                WHEN numbers[f.slot] = 'NaN' THEN f.spare_place
                ELSE f.place END AS place,
            f.weight * CASE WHEN f.place IS NULL OR numbers[f.slot] = 'NaN' THEN 1
                ELSE (least(greatest(numbers[f.slot], f.low), f.high) - f.centre) / f.scale
                END AS value
        FROM casestore_data.space_features f WHERE f.space = encode.space.id
        OFFSET 0
    ) e;
    IF too_large IS NOT NULL THEN
        PERFORM casestore_internal.refuse('numeric_value_out_of_range',
            format('The value of %L is infinite or too far from the cases to measure.', c.name),
            'Check its unit, or give null for a missing value.')
        FROM casestore_data.columns c WHERE c.case_set = space.case_set AND c.ordinal = too_large;
    END IF;

    IF space.metric <> 'cosine' OR norm < 1e-90 THEN
        norm := 1;
    END IF;
    FOR i IN 1 .. cardinality(places) LOOP
        coordinate := coordinates[i] / norm;
        CONTINUE WHEN abs(coordinate) < 1e-37;  -- the cast to float32 would fail
        IF places[i] < space.width THEN
            dense[places[i] + 1] := coordinate;
        ELSE
            sparse := concat_ws(',', sparse, places[i] + 1 || ':' || coordinate::real);
        END IF;
    END LOOP;
    point.vector := dense::@vector@.vector;
    point.sparse := ('{' || sparse || '}/@SPARSE_WIDTH@')::@vector@.sparsevec;
    IF unseen IS NOT NULL THEN
        point.unseen := ARRAY(SELECT c.name FROM casestore_data.columns c
            WHERE c.case_set = space.case_set AND c.ordinal = ANY (unseen) ORDER BY c.ordinal);
    END IF;
    RETURN point;
END $$;

-- Keys that are not inputs of the space are ignored, whether or not they name hidden columns.
CREATE FUNCTION casestore_internal.encode_json(space casestore_data.spaces, features jsonb)
RETURNS casestore_internal.point LANGUAGE plpgsql STABLE AS $$
DECLARE
    numbers float8[];
    texts text[];
    missing text[];
    vector @vector@.vector;
BEGIN
    IF space.embedding IS NOT NULL THEN
        features := coalesce(features -> space.embedding, features);
        IF jsonb_typeof(features) = 'array'
            AND pg_input_is_valid(features::text, '@vector_in_text@.vector')
        THEN
            vector := features::text;
        END IF;
        IF @vector@.vector_dims(vector) IS DISTINCT FROM space.width THEN
            PERFORM casestore_internal.refuse('invalid_parameter_value',
                format('The query needs %L, an array of %s numbers.', space.embedding, space.width),
                format('For example: {%s: [0.1, 0.2, ...]}', to_jsonb(space.embedding)));
        END IF;
        RETURN ROW(
            CASE WHEN space.metric = 'cosine' THEN @vector@.l2_normalize(vector) ELSE vector END,
            NULL::@vector@.sparsevec, NULL::text[]);
    ELSIF NOT space.encodes_features THEN
        PERFORM casestore_internal.refuse('invalid_parameter_value',
            format('Placing a new row in the space %L takes its model.', space.name),
            'Use casestore.explain_case for a stored case, or Python for a new row.');
    ELSIF jsonb_typeof(features) IS DISTINCT FROM 'object' THEN
        PERFORM casestore_internal.refuse('invalid_parameter_value',
            'A query must be a JSON object of feature values.',
            'For example: {"age": 41, "income": 52000}');
    END IF;

    SELECT
        array_agg(CASE
            WHEN jsonb_typeof(f.value) = 'number' AND casestore_internal.is_numeric((f.col).type)
                AND (abs(f.value::numeric) BETWEEN 1e-300 AND 1e300 OR f.value = '0')
                THEN f.value::float8
            ELSE coalesce(casestore_internal.to_number(f.col, f.value), 'NaN') END
        ) FILTER (WHERE (f.col).number_slot IS NOT NULL),
        array_agg(casestore_internal.to_text(f.col, f.value))
            FILTER (WHERE (f.col).text_slot IS NOT NULL),
        array_agg((f.col).name) FILTER (WHERE f.value IS NULL AND (f.col).ordinal <@ space.inputs)
    INTO numbers, texts, missing
    FROM (
        SELECT c AS col, CASE WHEN c.ordinal <@ space.inputs THEN features -> c.name END AS value
        FROM casestore_data.columns c
        WHERE c.case_set = space.case_set AND c.role = 'feature' ORDER BY c.ordinal
    ) f;
    IF missing IS NOT NULL THEN
        PERFORM casestore_internal.refuse('invalid_parameter_value',
            format('The query lacks %s of the features: %s.',
                cardinality(missing), array_to_string(missing[: 20], ', ')),
            'Give every feature by its exact name, with null for a missing value.');
    END IF;
    RETURN casestore_internal.encode(space, numbers, texts);
END $$;
