-- Erasure: a case and everything derived from it alone leave every table. The audit keeps its keys.

CREATE FUNCTION casestore_internal.erase_from_space(space_id integer, gone integer[])
RETURNS void LANGUAGE sql AS $$
    SELECT casestore_internal.drop_graph(space_id);
    SELECT casestore_internal.erase_sketches(space_id, gone);
    UPDATE casestore_data.leaves l
    SET keys = ARRAY(
        SELECT u.key FROM unnest(l.keys) u(key) WHERE u.key NOT IN (SELECT unnest(gone)))
    WHERE l.space = space_id AND casestore_internal.holds_any(l.keys, gone);
$$;

-- `sorted` is ascending, so that a long list of cases costs a binary search per key.
CREATE FUNCTION casestore_internal.holds_any(keys integer[], sorted integer[])
RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF cardinality(sorted) <= 16 THEN
        RETURN keys && sorted;
    END IF;
    RETURN EXISTS (
        SELECT FROM unnest(keys) u(key) WHERE sorted[width_bucket(u.key, sorted)] = u.key);
END $$;

-- Forgets the erased cases' categories wherever no remaining case has them.
CREATE FUNCTION casestore_internal.erase_categories(
    case_set_id integer, col casestore_data.columns, erased text[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    operand text := CASE col.role WHEN 'feature' THEN format('c.texts[%s]', col.text_slot)
        WHEN 'metadata' THEN format('c.metadata[%s]', col.text_slot) ELSE 'c.' || col.role END;
    unused text := 'SELECT ARRAY(SELECT unnest($2) EXCEPT
        SELECT %s FROM casestore_data.cases c WHERE c.case_set = $1 AND %s)';
    space casestore_data.spaces;
    lost text[];
BEGIN
    IF col.levels && erased THEN
        EXECUTE format(unused, operand, 'true') INTO lost USING case_set_id, erased;
        -- Models read a pandas Categorical by the place of each level, so the places stay.
        UPDATE casestore_data.columns c SET levels = ARRAY(
            SELECT CASE WHEN u.level <> ALL (array_remove(lost, NULL)) THEN u.level END
            FROM unnest(c.levels) u(level))
        WHERE c.case_set = case_set_id AND c.ordinal = col.ordinal;
    END IF;
    FOR space IN SELECT * FROM casestore_data.spaces s
        WHERE s.case_set = case_set_id AND NOT s.declared AND col.categorical
    LOOP
        EXECUTE format(unused, operand, 'c.retired_in = 0 AND '
            || casestore_internal.compile_row_filter(case_set_id, space.row_filter))
        INTO lost USING case_set_id, erased;
        DELETE FROM casestore_data.categories k WHERE k.space = space.id AND k.ordinal = col.ordinal
            AND k.token IN (SELECT casestore_internal.token(u.value) FROM unnest(lost) u(value));
        IF FOUND THEN
            UPDATE casestore_data.spaces s SET revision = s.revision + 1 WHERE s.id = space.id;
        END IF;
    END LOOP;
END $$;

-- Distances from a known point say where a case was, so they go with it.
CREATE FUNCTION casestore_internal.without_erased(
    INOUT keys integer[], INOUT distances float8[], INOUT predicted text, INOUT facts jsonb,
    subject integer, gone integer[], lost_labels text[]
) LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    FOR i IN 1 .. cardinality(keys) LOOP
        IF keys[i] = ANY (gone) OR subject = ANY (gone) THEN
            keys[i] := CASE WHEN keys[i] <> ALL (gone) THEN keys[i] END;
            distances[i] := NULL;
            facts := facts - 'supporting_distance' - 'opposing_distance';
        END IF;
    END LOOP;
    -- What was explained of a stored case is often its own label.
    IF subject = ANY (gone) THEN
        predicted := NULL;
        facts := facts - 'base_rate';
    END IF;
    IF jsonb_typeof(facts -> 'tie_labels') = 'object' THEN
        facts := jsonb_set(facts, '{tie_labels}', (facts -> 'tie_labels') - lost_labels);
    END IF;
END $$;

-- A saved decision keeps its score and verdict. Its reason can quote a distance or a label, and
-- the mean and spread of its neighbours' targets would give the erased one away.
CREATE FUNCTION casestore_internal.withhold_reasons(case_set_id integer, gone integer[])
RETURNS void LANGUAGE sql AS $$
    UPDATE casestore_data.saved_explanations s
    SET facts = s.facts || w.withheld, document = jsonb_set(s.document::jsonb, '{conclusions}',
        (s.document::jsonb -> 'conclusions') - 'neighbor_mean' - 'neighbor_spread' || w.withheld)
    FROM casestore_data.case_sets source,
        jsonb_build_object(
            'reason', 'The reason is withheld: it drew on an erased case.') w(withheld)
    WHERE source.id = case_set_id AND s.case_set = case_set_id
        AND casestore_internal.holds_any(s.keys || s.subject, gone)
        AND (source.task = 'regression' OR s.facts ->> 'verdict' = 'no close precedent'
            OR s.subject = ANY (gone))
$$;

-- Erases every revision of these cases, live or deleted, and returns how many cases that was.
-- An id is barred from later loads even if no case has it yet.
CREATE OR REPLACE FUNCTION casestore.erase(case_set text, ids jsonb)
RETURNS integer LANGUAGE plpgsql @definer@ @searching@ AS $$
DECLARE
    target casestore_data.case_sets := casestore_internal.lock_for_change(case_set);
    secret bytea := casestore_internal.secret();
    gone integer[] := casestore_internal.revision_keys(target, ids);
    erased casestore_data.cases[] := ARRAY(SELECT c FROM casestore_data.cases c
        WHERE c.case_set = target.id AND c.key = ANY (gone));
    lost_labels text[];
    strip record;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('casestore erasure'), target.id);
    INSERT INTO casestore_data.tombstones (case_set, digest)
    SELECT target.id, casestore_internal.tombstone(secret, e) FROM unnest(erased) e
    UNION
    SELECT target.id, casestore_internal.id_tombstone(secret, u.id)
    FROM unnest(casestore_internal.canonical_ids(casestore_internal.full_policy(target), ids)) u(id)
    WHERE target.has_ids AND u.id IS NOT NULL
    ON CONFLICT DO NOTHING;
    PERFORM casestore_internal.record_action('erase', target, NULL, gone, NULL);
    IF gone = '{}' THEN
        RETURN 0;
    END IF;

    PERFORM casestore_internal.retire(target.id,
        ARRAY(SELECT e.key FROM unnest(erased) e WHERE e.retired_in = 0), target.version + 1);
    DELETE FROM casestore_data.cases c WHERE c.case_set = target.id AND c.key = ANY (gone);
    PERFORM casestore_internal.erase_from_space(s.id, gone)
    FROM casestore_data.spaces s WHERE s.case_set = target.id;
    PERFORM casestore_internal.erase_categories(target.id, c, ARRAY(
        SELECT DISTINCT CASE c.role WHEN 'feature' THEN e.texts[c.text_slot]
            WHEN 'metadata' THEN e.metadata[c.text_slot] WHEN 'id' THEN e.id ELSE e.label END
        FROM unnest(erased) e))
    FROM casestore_data.columns c
    WHERE c.case_set = target.id AND (c.categorical OR c.levels IS NOT NULL);

    -- A strip's ends are values of its cases.
    FOR strip IN
        WITH removed AS (
            DELETE FROM casestore_data.strips s
            WHERE s.case_set = target.id AND casestore_internal.holds_any(s.keys, gone)
            RETURNING s.slot, s.keys
        )
        SELECT r.slot, array_agg(u.key) AS keys FROM removed r, unnest(r.keys) u(key) GROUP BY 1
    LOOP
        PERFORM casestore_internal.add_strips(target.id, strip.slot, strip.keys);
    END LOOP;
    -- The hash of a small load could be matched by guessing its rows. Without ids the tombstone
    -- tells as much, and the hash is what keeps that file from being loaded twice.
    UPDATE casestore_data.loads l SET content_hash = NULL
    WHERE l.case_set = target.id AND target.has_ids AND l.added + l.updated < 100
        AND int4range(l.first_key, l.first_key + l.added + l.updated) @> ANY (gone);

    lost_labels := ARRAY(SELECT DISTINCT e.label FROM unnest(erased) e WHERE NOT EXISTS (
        SELECT FROM casestore_data.spaces s JOIN casestore_data.classes c ON c.space = s.id
        WHERE s.case_set = target.id AND c.label = e.label));
    UPDATE casestore_data.tickets t SET (keys, distances, predicted, facts) = (
        SELECT * FROM casestore_internal.without_erased(
            t.keys, t.distances, t.predicted, t.facts, t.subject, gone, lost_labels))
    WHERE t.case_set = target.id AND (casestore_internal.holds_any(t.keys || t.subject, gone)
        OR t.facts -> 'tie_labels' ?| lost_labels);
    PERFORM casestore_internal.withhold_reasons(target.id, gone);
    UPDATE casestore_data.saved_explanations t SET (keys, distances, predicted, facts) = (
        SELECT * FROM casestore_internal.without_erased(
            t.keys, t.distances, t.predicted, t.facts, t.subject, gone, lost_labels))
    WHERE t.case_set = target.id AND (casestore_internal.holds_any(t.keys || t.subject, gone)
        OR t.facts -> 'tie_labels' ?| lost_labels);
    RETURN (SELECT count(DISTINCT e.position) FROM unnest(erased) e);
END $$;
