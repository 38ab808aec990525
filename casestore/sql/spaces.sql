-- Keeping a space in step with its cases.

-- The space, unless it has changed since the caller read it, or lacks cases. The store's own
-- measurements pass no revision, and take the space as it is.
CREATE FUNCTION casestore_internal.current_space(space_id integer, revision integer)
RETURNS casestore_data.spaces LANGUAGE plpgsql STABLE AS $$
DECLARE
    space casestore_data.spaces;
    last_key integer;
    missing integer;
BEGIN
    SELECT * INTO space FROM casestore_data.spaces s WHERE s.id = space_id;
    IF NOT FOUND OR space.revision <> revision THEN
        PERFORM casestore_internal.refuse_changed();
    ELSIF revision IS NULL THEN
        RETURN space;
    END IF;
    SELECT s.last_key INTO last_key FROM casestore_data.case_sets s WHERE s.id = space.case_set;
    IF space.covered_through < last_key THEN
        missing := cardinality(casestore_internal.uncovered_keys(space, last_key));
        IF missing > 0 THEN
            PERFORM casestore_internal.refuse('CS002',
                format('The space %L lacks %s case(s) loaded since it was built.',
                    space.name, missing),
                'Placing them takes its model or function: the store''s owner adds them by '
                'opening an explainer with the same similarity strategy or, under a row filter, '
                'by granting again.');
        END IF;
    END IF;
    RETURN space;
END $$;

CREATE FUNCTION casestore_internal.refuse_changed() RETURNS text LANGUAGE sql AS $$
    SELECT casestore_internal.refuse('CS001',
        'The space or the policy changed during the call.', 'Try again.')
$$;

CREATE FUNCTION casestore_internal.uncovered_keys(space casestore_data.spaces, last_key integer)
RETURNS integer[] LANGUAGE sql STABLE AS $$
    SELECT casestore_internal.permitted_keys(space.case_set, space.row_filter,
        format('c.key > %s AND c.key <= %s', space.covered_through, last_key), NULL)
$$;

-- Counts the points just written, after which the space covers its whole case set.
CREATE FUNCTION casestore_internal.count_new_points(space_id integer)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    target casestore_data.spaces := (SELECT s FROM casestore_data.spaces s WHERE s.id = space_id);
    source casestore_data.case_sets
        := (SELECT s FROM casestore_data.case_sets s WHERE s.id = target.case_set);
    classifies boolean := source.task = 'classification';
BEGIN
    WITH counted AS (
        SELECT CASE WHEN classifies THEN p.label END AS label, count(*) AS size
        FROM casestore_data.points p
        WHERE p.space = space_id AND p.key > target.covered_through GROUP BY 1
    ), classes AS (
        INSERT INTO casestore_data.classes AS c (space, label, size)
        SELECT space_id, n.label, n.size FROM counted n WHERE classifies
        ON CONFLICT ON CONSTRAINT classes_pkey DO UPDATE SET size = c.size + excluded.size
    )
    UPDATE casestore_data.spaces s
    SET size = s.size + n.total, changes_until_reindex = s.changes_until_reindex - n.total,
        covered_through = source.last_key
    FROM (SELECT coalesce(sum(n.size), 0) AS total FROM counted n) n WHERE s.id = space_id;
    PERFORM casestore_internal.refuse('program_limit_exceeded',
        'A case set has at most @MAX_CLASSES@ classes.',
        'Load a numeric target with task=''regression''.')
    FROM casestore_data.classes c WHERE c.space = space_id HAVING count(*) > @MAX_CLASSES@;
END $$;

-- Places a loader's new cases in a feature space. Their new categories get sparse places, so
-- that each mismatch counts in full without a refit.
CREATE FUNCTION casestore_internal.encode_new_cases(space_id integer, last_key integer)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    target casestore_data.spaces := (SELECT s FROM casestore_data.spaces s WHERE s.id = space_id);
    new_keys integer[] := casestore_internal.uncovered_keys(target, last_key);
    added integer;
BEGIN
    INSERT INTO casestore_data.categories (space, ordinal, token, place)
    SELECT space_id, n.ordinal, n.token, target.next_place - 1 + row_number() OVER ()
    FROM (
        SELECT DISTINCT f.ordinal, casestore_internal.token(c.texts[f.slot]) AS token
        FROM casestore_data.cases c, casestore_data.space_features f
        WHERE c.case_set = target.case_set AND c.key = ANY (new_keys)
            AND f.space = space_id AND f.place IS NULL AND NOT target.declared
        ORDER BY 1, 2
    ) n
    WHERE NOT EXISTS (SELECT FROM casestore_data.categories k
        WHERE k.space = space_id AND k.ordinal = n.ordinal AND k.token = n.token OFFSET 0);
    GET DIAGNOSTICS added = ROW_COUNT;
    UPDATE casestore_data.spaces s SET next_place = s.next_place + added, revision = s.revision + 1
    WHERE s.id = space_id AND added > 0;

    INSERT INTO casestore_data.points (space, key, position, label, sparse, vector)
    SELECT space_id, c.key, c.position, c.label, p.sparse, p.vector
    FROM casestore_data.cases c, casestore_internal.encode(target, c.numbers, c.texts) p
    WHERE c.case_set = target.case_set AND c.key = ANY (new_keys);
    PERFORM casestore_internal.count_new_points(space_id);
END $$;

CREATE FUNCTION casestore_internal.remove_points(space_id integer, gone integer[])
RETURNS void LANGUAGE sql AS $$
    WITH removed AS (
        DELETE FROM casestore_data.points p
        WHERE p.space = space_id AND p.key = ANY ((SELECT gone)::integer[])
        RETURNING p.label, p.leaf
    ), classes AS (
        UPDATE casestore_data.classes c SET size = c.size - r.size
        FROM (SELECT r.label, count(*) AS size FROM removed r GROUP BY 1) r
        WHERE c.space = space_id AND c.label = r.label
    ), leaves AS (
        -- A leaf's size is the sum over its rows, so any one of them can take the loss.
        UPDATE casestore_data.leaves l SET size = l.size - r.size
        FROM (SELECT r.leaf, count(*) AS size FROM removed r GROUP BY 1) r
        WHERE l.space = space_id AND l.place = r.leaf AND l.first_key = (
            SELECT min(m.first_key) FROM casestore_data.leaves m
            WHERE m.space = space_id AND m.place = r.leaf)
    )
    UPDATE casestore_data.spaces s
    SET size = s.size - r.total, changes_until_reindex = s.changes_until_reindex - r.total
    FROM (SELECT count(*) AS total FROM removed) r WHERE s.id = space_id AND r.total > 0;

    DELETE FROM casestore_data.classes c WHERE c.space = space_id AND c.size = 0;
$$;

CREATE FUNCTION casestore_internal.drop_space(space_id integer) RETURNS void LANGUAGE sql AS $$
    SELECT casestore_internal.drop_graph(space_id);
    DELETE FROM casestore_data.points p WHERE p.space = space_id;
    DELETE FROM casestore_data.blocks b WHERE b.space = space_id;
    DELETE FROM casestore_data.leaves l WHERE l.space = space_id;
    DELETE FROM casestore_data.spaces s WHERE s.id = space_id;
$$;

-- Evenly spread keys, the same on every run.
CREATE FUNCTION casestore_internal.sample_keys(space_id integer, size integer)
RETURNS integer[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT p.key FROM casestore_data.points p WHERE p.space = space_id
        ORDER BY hashint4(p.position), p.key LIMIT size)
$$;

CREATE FUNCTION casestore_internal.nearest_distances(space_id integer, keys integer[])
RETURNS TABLE (label text, distance float8) LANGUAGE sql STABLE AS $$
    SELECT a.predicted, a.distances[1] FROM casestore_internal.search(space_id, NULL, NULL, NULL,
        NULL, NULL, keys, array_fill(NULL::text, ARRAY[cardinality(keys)]), 1, '{}') a
$$;

-- Measures how far the cases are from their own nearest neighbours, on a sample.
CREATE FUNCTION casestore_internal.measure_spacing(space_id integer)
RETURNS void LANGUAGE sql @searching@ AS $$
    -- Where nearly every case has a duplicate, the few that do not set the scale.
    UPDATE casestore_data.spaces s SET far_distance = (
        SELECT 1.25 * coalesce(nullif(percentile_cont(0.99) WITHIN GROUP (ORDER BY n.distance), 0),
            max(n.distance))
        FROM casestore_internal.nearest_distances(
            space_id, casestore_internal.sample_keys(space_id, 300)) n)
    WHERE s.id = space_id;

    -- A rare class may be all of that last percent, and is judged against its own spacing.
    WITH rare AS (
        SELECT c.label FROM (
            SELECT c.label, c.size,
                least(sum(c.size) OVER () / 10, avg(c.size) OVER () / 2) AS usual
            FROM casestore_data.classes c WHERE c.space = space_id
        ) c WHERE c.size >= 10 AND c.size < c.usual ORDER BY c.size DESC, c.label LIMIT 20
    ), measured AS (
        SELECT n.label, 1.25 * percentile_cont(0.95) WITHIN GROUP (ORDER BY n.distance) AS far
        FROM casestore_internal.nearest_distances(space_id, ARRAY(
            SELECT p.key FROM (
                SELECT p.key, row_number() OVER (PARTITION BY p.label ORDER BY hashint4(p.position))
                FROM casestore_data.points p
                WHERE p.space = space_id AND p.label = ANY (ARRAY(TABLE rare))
                    AND EXISTS (TABLE rare)
            ) p WHERE p.row_number <= 60)) n
        GROUP BY n.label
    )
    UPDATE casestore_data.classes c
    SET far_distance = (SELECT m.far FROM measured m WHERE m.label = c.label)
    WHERE c.space = space_id AND (c.far_distance IS NOT NULL OR c.label IN (TABLE rare))
$$;

-- For the client, which does not know pgvector's schema.
CREATE FUNCTION casestore_internal.vector_bytes(vector @vector@.vector) RETURNS bytea
LANGUAGE sql IMMUTABLE AS $$ SELECT @vector@.vector_send(vector) $$;
