-- Finding the cases that a filter or a list of ids selects.

-- The live cases that pass, among `keys` or among all. `ending` may sort and limit them.
CREATE FUNCTION casestore_internal.matching_keys(
    case_set integer, predicate text, keys integer[], ending text DEFAULT ''
) RETURNS integer[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    EXECUTE format(CASE WHEN keys IS NULL
        THEN 'SELECT ARRAY(SELECT c.key FROM casestore_data.cases c
            WHERE c.case_set = $1 AND c.retired_in = 0 AND %s %s)'
        ELSE 'SELECT ARRAY(SELECT c.key FROM (SELECT unnest($2) AS key) u, LATERAL (
            SELECT * FROM casestore_data.cases c
            WHERE c.case_set = $1 AND c.key = u.key AND c.retired_in = 0 AND %s
            OFFSET 0) c %s)' END,
        predicate, ending)
    INTO keys USING case_set, keys;
    RETURN keys;
END $$;

-- Like matching_keys, among the rows that a policy's filter permits.
CREATE FUNCTION casestore_internal.permitted_keys(
    case_set integer, row_filter jsonb, predicate text, keys integer[], ending text DEFAULT ''
) RETURNS integer[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN casestore_internal.matching_keys(case_set,
        predicate || ' AND ' || casestore_internal.compile_row_filter(case_set, row_filter),
        keys, ending);
EXCEPTION WHEN query_canceled THEN
    -- The original error would quote the row filter.
    PERFORM casestore_internal.refuse('query_canceled', 'The request was canceled.', 'Try again.');
END $$;

CREATE FUNCTION casestore_internal.overlapping_strips(
    case_set integer, slot integer, lows text[], highs text[]
) RETURNS SETOF casestore_data.strips LANGUAGE sql STABLE AS $$
    SELECT s.* FROM unnest($3, $4) r(low, high), LATERAL (
        SELECT * FROM casestore_data.strips s
        WHERE s.case_set = $1 AND s.slot = $2 AND s.high >= r.low
            AND s.low <= coalesce(r.high, repeat(chr(1114111), 64))
        OFFSET 0) s
$$;

CREATE FUNCTION casestore_internal.add_strips(case_set integer, slot integer, keys integer[])
RETURNS void LANGUAGE sql AS $$
    INSERT INTO casestore_data.strips (case_set, slot, size, low, high, keys)
    SELECT $1, $2, count(*), min(v.value), max(v.value), array_agg(v.key) FROM (
        SELECT v.key, v.value, row_number() OVER (ORDER BY v.value) / 128 AS strip FROM (
            SELECT c.key, casestore_internal.sort_key(
                (SELECT col.type FROM casestore_data.columns col
                    WHERE col.case_set = $1 AND col.role = 'metadata' AND col.text_slot = $2),
                c.metadata[$2]) COLLATE "C" AS value
            FROM casestore_data.cases c
            WHERE c.case_set = $1 AND c.key = ANY ((SELECT $3)::integer[])
                AND c.metadata[$2] IS NOT NULL
            OFFSET 0
        ) v
    ) v GROUP BY v.strip
$$;

CREATE FUNCTION casestore_internal.compile_scope(
    space casestore_data.spaces, policy casestore_data.policies, options jsonb
) RETURNS casestore_internal.scope LANGUAGE plpgsql STABLE AS $$
DECLARE
    scope casestore_internal.scope;
    condition record;
    labels text[];
    estimate bigint;
BEGIN
    FOR condition IN SELECT * FROM casestore_internal.conditions(policy, options -> 'where') LOOP
        IF condition.role = 'label' AND scope.labels IS NULL
            AND EXISTS (SELECT FROM casestore_data.classes c WHERE c.space = compile_scope.space.id)
        THEN
            EXECUTE format('SELECT ARRAY(SELECT c.label FROM casestore_data.classes c
                WHERE c.space = $1 AND %s)', condition.predicate) INTO labels USING space.id;
            scope.labels := labels;
            CONTINUE;
        END IF;
        scope.predicate := concat_ws(' AND ', scope.predicate, condition.predicate);
        CONTINUE WHEN condition.lows IS NULL;
        estimate := (SELECT coalesce(sum(s.size), 0) FROM casestore_internal.overlapping_strips(
            space.case_set, condition.slot, condition.lows, condition.highs) s);
        IF estimate < coalesce(scope.estimate, 2e9) THEN
            scope := ROW(scope.predicate, scope.labels,
                condition.slot, condition.lows, condition.highs, estimate::integer);
        END IF;
    END LOOP;
    IF options ? 'exclude' AND policy.pseudonymous_ids THEN
        scope.predicate := concat_ws(' AND ', scope.predicate, format('%s <> ALL (%L)',
            casestore_internal.pseudonym_sql('coalesce(c.id, c.position::text)'),
            array_remove(casestore_internal.canonical_ids(policy, options -> 'exclude'), NULL)));
    END IF;
    RETURN scope;
END $$;

-- Keys among which are all that pass the filter.
CREATE FUNCTION casestore_internal.strip_keys(case_set integer, scope casestore_internal.scope)
RETURNS integer[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT unnest(s.keys) FROM casestore_internal.overlapping_strips(
        case_set, scope.slot, scope.lows, scope.highs) s);
END $$;

-- Every revision of the case with this id. Without ids no case is updated, so position and key
-- move together.
CREATE FUNCTION casestore_internal.revisions(case_set integer, has_ids boolean, id text)
RETURNS SETOF casestore_data.cases LANGUAGE sql STABLE AS $$
    -- "+ 0" keeps the planner off the primary key, which looks as good for an unanalysed set.
    SELECT * FROM casestore_data.cases c WHERE $2 AND c.id = $3 AND c.case_set + 0 = $1
    UNION ALL
    SELECT * FROM casestore_data.cases c WHERE NOT $2 AND c.case_set = $1
        AND c.key = CASE WHEN $3 ~ '^[0-9]{1,9}$' THEN $3::integer + 1 END
$$;

-- The keys of every revision of these cases, ascending.
CREATE FUNCTION casestore_internal.revision_keys(source casestore_data.case_sets, ids jsonb)
RETURNS integer[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT DISTINCT r.key
        FROM unnest(casestore_internal.canonical_ids(
            casestore_internal.full_policy(source), ids)) u(id), LATERAL (
            SELECT r.key FROM casestore_internal.revisions(source.id, source.has_ids, u.id) r
            OFFSET 0) r
        ORDER BY 1)
$$;

-- The key of each id, or NULL. The caller applies the row filter.
CREATE FUNCTION casestore_internal.live_keys(policy casestore_data.policies, ids text[])
RETURNS integer[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    has_ids boolean
        := (SELECT s.has_ids FROM casestore_data.case_sets s WHERE s.id = policy.case_set);
    secret bytea;
    among integer[];
    found_keys jsonb;
BEGIN
    IF NOT policy.pseudonymous_ids THEN
        RETURN ARRAY(SELECT (
            SELECT c.key FROM casestore_internal.revisions(policy.case_set, has_ids, u.id) c
            WHERE c.retired_in = 0) FROM unnest(ids) u(id));
    END IF;
    -- A pseudonym cannot be reversed: try the cases lately shown, then all.
    secret := casestore_internal.secret();
    among := ARRAY(SELECT unnest(t.keys) FROM (
        SELECT t.keys FROM casestore_data.tickets t
        WHERE t.case_set = policy.case_set ORDER BY t.ticket DESC, t.query DESC LIMIT 200) t);
    FOR attempt IN 1 .. 2 LOOP
        found_keys := (
            SELECT jsonb_object_agg(n.id, n.key) FROM (
                SELECT c.key,
                    casestore_internal.pseudonym(secret, coalesce(c.id, c.position::text)) AS id
                FROM casestore_data.cases c
                WHERE c.case_set = policy.case_set AND c.key = ANY (among) AND c.retired_in = 0
            ) n WHERE n.id IN (SELECT unnest(ids)));
        EXIT WHEN attempt = 2 OR found_keys ?& ids;
        among := casestore_internal.matching_keys(policy.case_set, 'true', NULL);
    END LOOP;
    RETURN ARRAY(SELECT (found_keys -> u.id)::integer FROM unnest(ids) u(id));
END $$;
