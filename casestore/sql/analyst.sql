-- The calls that analysts make. Each procedure runs as its caller and commits the audit rows
-- before anything can be read, so inside a transaction block it fails and discloses nothing.

-- A space by its name, by its strategy's if that is unambiguous, or else the role's default.
CREATE FUNCTION casestore_internal.space_named(policy casestore_data.policies, name text)
RETURNS casestore_data.spaces LANGUAGE plpgsql STABLE AS $$
DECLARE
    matches casestore_data.spaces[] := ARRAY(
        SELECT s FROM casestore_data.spaces s
        WHERE s.case_set = policy.case_set AND casestore_internal.may_search(policy, s)
            AND CASE WHEN space_named.name IS NULL THEN s.fingerprint = policy.default_fingerprint
                ELSE lower(space_named.name) = s.name
                    OR lower(replace(space_named.name, '_', '')) = lower(s.strategy) END);
BEGIN
    IF matches = '{}' THEN
        PERFORM casestore_internal.refuse_unknown('space', coalesce(name, 'default'),
            'The view casestore.spaces lists the spaces open to you.');
    ELSIF cardinality(matches) > 1 THEN
        PERFORM casestore_internal.refuse('invalid_parameter_value',
            format('Several spaces use the strategy %L.', name),
            (SELECT 'Name one of them: ' || string_agg(m.name, ', ') FROM unnest(matches) m));
    END IF;
    RETURN matches[1];
END $$;

CREATE FUNCTION casestore_internal.canonical_classes(
    source casestore_data.case_sets, space_id integer, given jsonb
) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    labels text[] := casestore_internal.to_texts(
        casestore_internal.column_with_role(source.id, 'label'), given);
    unknown text;
BEGIN
    SELECT u.label INTO unknown FROM unnest(labels) u(label)
    WHERE source.task = 'classification' AND u.label IS NOT NULL AND NOT EXISTS (
        SELECT FROM casestore_data.classes c WHERE c.space = space_id AND c.label = u.label
        OFFSET 0)
    LIMIT 1;
    IF FOUND THEN
        PERFORM casestore_internal.refuse('invalid_parameter_value',
            format('No case has the label %L.', unknown),
            'The classes are: ' || array_to_string(ARRAY(
                SELECT c.label FROM casestore_data.classes c
                WHERE c.space = space_id ORDER BY 1 LIMIT 50), ', '));
    END IF;
    RETURN labels;
END $$;

CREATE FUNCTION casestore_internal.canonical_weights(
    source casestore_data.case_sets, space_id integer, weights jsonb
) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF jsonb_typeof(weights) <> 'object'
        OR weights @? '$.* ? (@.type() != "number" || @ < 0 || @ > 1e100)'
    THEN
        PERFORM casestore_internal.refuse('invalid_parameter_value',
            'class_weights must map labels to numbers, 0 or more.', 'For example: {"default": 5}');
    END IF;
    RETURN (SELECT jsonb_object_agg(
        (casestore_internal.canonical_classes(source, space_id, to_jsonb(w.key)))[1], w.value)
        FROM jsonb_each(weights) w);
END $$;

-- Step one for an array of rows, or of the ids of stored cases.
CREATE OR REPLACE FUNCTION casestore.request_explanation(
    case_set text, queries jsonb, by_id boolean, predicted jsonb, k integer, space text,
    options jsonb
) RETURNS bigint LANGUAGE plpgsql @definer@ @searching@ AS $$
DECLARE
    source casestore_data.case_sets := casestore_internal.case_set_named(case_set);
    policy casestore_data.policies := casestore_internal.require_policy(source, case_set);
    total integer := CASE WHEN jsonb_typeof(queries) = 'array' THEN jsonb_array_length(queries) END;
    searched casestore_data.spaces;
    predictions text[];
    subjects integer[];
    point casestore_internal.point;
    vectors @vector@.vector[];
    sparses @vector@.sparsevec[];
    extra_facts jsonb[];
    shared_facts jsonb := '{}';
    asked bigint;
BEGIN
    IF total IS NULL THEN
        PERFORM casestore_internal.refuse('invalid_parameter_value',
            'The rows must be a JSON array.',
            'Build one with jsonb_agg(to_jsonb(t) ORDER BY ...).');
    END IF;
    options := coalesce(options, '{}') - 'wide_k' - 'algorithm' - 'from_client';
    asked := casestore_internal.check_request(policy, total, k, options);
    searched := casestore_internal.space_named(policy, space);

    predictions := CASE WHEN predicted IS NULL OR predicted IN ('null', '[null]')
        THEN array_fill(NULL::text, ARRAY[total])
        ELSE casestore_internal.canonical_classes(source, searched.id, predicted) END;
    IF cardinality(predictions) <> total THEN
        PERFORM casestore_internal.refuse('invalid_parameter_value',
            format('There are %s predictions for %s rows.', cardinality(predictions), total),
            'Give one prediction for each row, in the same order.');
    END IF;
    IF options ? 'class_weights' THEN
        shared_facts := jsonb_build_object('class_weights',
            casestore_internal.canonical_weights(source, searched.id, options -> 'class_weights'));
    END IF;

    IF by_id THEN
        subjects := casestore_internal.live_keys(
            policy, casestore_internal.canonical_ids(policy, queries));
        asked := asked + total;
    ELSE
        FOR i IN 1 .. total LOOP
            point := casestore_internal.encode_json(searched, queries -> (i - 1));
            vectors[i] := point.vector;
            sparses[i] := point.sparse;
            IF point.unseen IS NOT NULL THEN
                extra_facts[i] := jsonb_build_object('unseen', point.unseen);
            END IF;
        END LOOP;
    END IF;
    RETURN casestore_internal.issue_ticket('explain', source, policy, searched.name,
        ARRAY(
            SELECT ROW(a.query, a.keys, a.distances, a.neighbor_count, a.subject, a.predicted,
                a.facts || shared_facts || coalesce(extra_facts[a.query + 1], '{}')
            )::casestore_internal.answer
            FROM casestore_internal.search(searched.id, searched.revision, policy,
                vectors, sparses, NULL, subjects, predictions, k, options) a),
        options, asked);
END $$;

-- Leaves out what was not given. A null inside a filter means "missing", so it stays.
CREATE OR REPLACE FUNCTION casestore.request_options(
    filters jsonb, exclude text[], opposing integer, class_weights jsonb,
    end_user text, purpose text
) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT pg_catalog.jsonb_strip_nulls(pg_catalog.jsonb_build_object(
            'exclude', exclude, 'opposing', opposing, 'class_weights', class_weights,
            'end_user', end_user, 'purpose', purpose))
        || CASE WHEN filters IS NULL THEN '{}'
            ELSE pg_catalog.jsonb_build_object('where', filters) END
$$;

CREATE OR REPLACE PROCEDURE casestore.explain(
    case_set text, features jsonb, predicted anycompatible DEFAULT NULL::text, k integer DEFAULT 5,
    filters jsonb DEFAULT NULL, exclude text[] DEFAULT NULL, opposing integer DEFAULT NULL,
    space text DEFAULT NULL, class_weights jsonb DEFAULT NULL,
    end_user text DEFAULT NULL, purpose text DEFAULT NULL, INOUT ticket bigint DEFAULT NULL
) LANGUAGE plpgsql AS $$
BEGIN
    ticket := casestore.request_explanation(case_set, pg_catalog.jsonb_build_array(features), false,
        pg_catalog.jsonb_build_array(predicted), k, space,
        casestore.request_options(filters, exclude, opposing, class_weights, end_user, purpose));
    COMMIT;
END $$;

-- For rows that come from a query, which CALL cannot take, and for callers that commit themselves.
CREATE OR REPLACE FUNCTION casestore.request_many(
    case_set text, queries jsonb, predicted jsonb DEFAULT NULL, k integer DEFAULT 5,
    filters jsonb DEFAULT NULL, exclude text[] DEFAULT NULL, opposing integer DEFAULT NULL,
    space text DEFAULT NULL, class_weights jsonb DEFAULT NULL,
    end_user text DEFAULT NULL, purpose text DEFAULT NULL
) RETURNS bigint LANGUAGE sql AS $$
    -- An array of plain values names stored cases.
    SELECT casestore.request_explanation(case_set, queries,
        pg_catalog.jsonb_typeof(queries -> 0) IN ('string', 'number'), predicted, k, space,
        casestore.request_options(filters, exclude, opposing, class_weights, end_user, purpose))
$$;

CREATE OR REPLACE PROCEDURE casestore.explain_many(
    case_set text, queries jsonb, predicted jsonb DEFAULT NULL, k integer DEFAULT 5,
    filters jsonb DEFAULT NULL, exclude text[] DEFAULT NULL, opposing integer DEFAULT NULL,
    space text DEFAULT NULL, class_weights jsonb DEFAULT NULL,
    end_user text DEFAULT NULL, purpose text DEFAULT NULL, INOUT ticket bigint DEFAULT NULL
) LANGUAGE plpgsql AS $$
BEGIN
    ticket := casestore.request_many(case_set, queries, predicted, k, filters, exclude, opposing,
        space, class_weights, end_user, purpose);
    COMMIT;
    PERFORM casestore.check_cases_found(ticket, queries);
END $$;

CREATE OR REPLACE PROCEDURE casestore.explain_case(
    case_set text, case_id text, predicted anycompatible DEFAULT NULL::text, k integer DEFAULT 5,
    filters jsonb DEFAULT NULL, exclude text[] DEFAULT NULL, opposing integer DEFAULT NULL,
    space text DEFAULT NULL, class_weights jsonb DEFAULT NULL,
    end_user text DEFAULT NULL, purpose text DEFAULT NULL, INOUT ticket bigint DEFAULT NULL
) LANGUAGE plpgsql AS $$
BEGIN
    CALL casestore.explain_many(case_set, pg_catalog.jsonb_build_array(coalesce(case_id, '')),
        pg_catalog.jsonb_build_array(predicted), k, filters, exclude, opposing, space,
        class_weights, end_user, purpose, ticket);
END $$;

-- An integer does not convert to text by itself.
CREATE OR REPLACE PROCEDURE casestore.explain_case(
    case_set text, case_id bigint, predicted anycompatible DEFAULT NULL::text, k integer DEFAULT 5,
    filters jsonb DEFAULT NULL, exclude text[] DEFAULT NULL, opposing integer DEFAULT NULL,
    space text DEFAULT NULL, class_weights jsonb DEFAULT NULL,
    end_user text DEFAULT NULL, purpose text DEFAULT NULL, INOUT ticket bigint DEFAULT NULL
) LANGUAGE plpgsql AS $$
BEGIN
    CALL casestore.explain_case(case_set, case_id::text, predicted, k, filters, exclude, opposing,
        space, class_weights, end_user, purpose, ticket);
END $$;

-- Raised only once the request is committed, so that probing for an id leaves an audit row.
CREATE OR REPLACE FUNCTION casestore.check_cases_found(ticket bigint, ids jsonb)
RETURNS void LANGUAGE sql STABLE @definer@ AS $$
    SELECT casestore_internal.refuse_unknown('case', ids ->> t.query,
        'Give its id as the column case_id shows it.')
    FROM casestore_data.tickets t
    WHERE t.ticket = $1 AND t.facts ? 'unknown_case'
        AND (casestore_internal.ticket_policy($1)).case_set IS NOT NULL
$$;

CREATE OR REPLACE PROCEDURE casestore.open_cases(
    case_set text, filters jsonb DEFAULT NULL, max_cases integer DEFAULT NULL,
    skip integer DEFAULT 0,
    end_user text DEFAULT NULL, purpose text DEFAULT NULL, INOUT ticket bigint DEFAULT NULL
) LANGUAGE plpgsql AS $$
BEGIN
    ticket := casestore.request_cases(case_set, filters, NULL, max_cases, skip,
        casestore.request_options(NULL, NULL, NULL, NULL, end_user, purpose));
    COMMIT;
END $$;
