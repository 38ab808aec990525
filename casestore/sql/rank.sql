-- Ranking candidates by true distance. Every algorithm ends here, so they all order alike.

CREATE FUNCTION casestore_internal.weight(distance float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT 1 / (1 + distance) ^ 3 $$;

-- Distances closer than float32 can tell apart count as tied.
CREATE FUNCTION casestore_internal.tie_margin(metric text, norm float8, distance float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT 5e-7::float8 * distance + 1.2e-7::float8 * CASE
        WHEN distance = 0 OR metric = 'proximity' THEN 0
        WHEN metric = 'cosine' THEN sqrt(2 * distance)
        ELSE norm END
$$;

-- The relative error of a float32 sum of this many terms, with room to spare.
CREATE FUNCTION casestore_internal.rounding(width integer) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT (width + 64) * 2.4e-7::float8 $$;

CREATE FUNCTION casestore_internal.squared_distance(
    a @vector@.vector, a_sparse @vector@.sparsevec,
    b @vector@.vector, b_sparse @vector@.sparsevec, b_mass float8
) RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT @vector@.vector_l2_squared_distance(a, b)
        + coalesce(@vector@.sparsevec_l2_squared_distance(a_sparse, b_sparse), b_mass)
$$;

-- Points with their distance from a query.
CREATE FUNCTION casestore_internal.measured_points(
    metric text, space integer, width integer,
    vector @vector@.vector, sparse @vector@.sparsevec, sparse_mass float8, norm float8
) RETURNS TABLE (key integer, "position" integer, leaf integer, label text, distance float8)
LANGUAGE sql STABLE AS $$
    SELECT p.key, p.position, p.leaf, p.label, CASE $1
        WHEN 'euclidean'
            THEN sqrt(casestore_internal.squared_distance(p.vector, p.sparse, $4, $5, $6))
        WHEN 'manhattan' THEN @vector@.l1_distance(p.vector, $4)
            + coalesce(@vector@.l1_distance(p.sparse, $5), $6)
        -- Cosine spaces hold unit vectors, and zero vectors, which are at 1 from everything.
        WHEN 'cosine' THEN CASE
            WHEN $7 = 0 OR (p.sparse IS NULL AND @vector@.vector_norm(p.vector) = 0) THEN 1
            ELSE casestore_internal.squared_distance(p.vector, p.sparse, $4, $5, $6) / 2 END
        WHEN 'proximity' THEN 1 - @vector@.inner_product(p.sparse, $5) / $3
    END
    FROM casestore_data.points p WHERE p.space = $2
$$;

-- The same, less what the query rules out without a look at the case itself.
CREATE FUNCTION casestore_internal.candidate_points(metric text, q casestore_internal.query)
RETURNS TABLE (key integer, "position" integer, label text, distance float8)
LANGUAGE sql STABLE AS $$
    SELECT p.key, p.position, p.label, p.distance FROM casestore_internal.measured_points(
        $1, q.space, q.width, q.vector, q.sparse, q.sparse_mass, q.norm) p
    WHERE (p.key = ANY (q.excluded) OR p.label = q.not_label OR p.label <> ALL (q.labels)
        OR p.leaf <> q.leaf OR p.leaf = q.not_leaf) IS NOT TRUE
$$;

-- The candidates among `keys`, nearest first. One look-up each is faster than `= ANY`, which
-- walks the index between scattered keys. Given a constant `metric`, the planner keeps only its
-- branch, which is quicker to set up.
CREATE FUNCTION casestore_internal.ranked_points(
    metric text, q casestore_internal.query, keys integer[], bound float8
) RETURNS TABLE (keys integer[], distances float8[], labels text[]) LANGUAGE sql STABLE AS $$
    SELECT array_agg(r.key), array_agg(r.distance), array_agg(r.label) FROM (
        SELECT DISTINCT ON (p.distance, p.position) p.key, p.distance, p.label
        FROM (SELECT unnest($3) AS key) u, LATERAL (
            SELECT * FROM casestore_internal.candidate_points($1, q) p WHERE p.key = u.key OFFSET 0
        ) p
        WHERE p.distance <= bound ORDER BY p.distance, p.position
    ) r
$$;

-- A distance in the units in which sketches are compared.
CREATE FUNCTION casestore_internal.as_gap(metric text, width integer, distance float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE metric WHEN 'cosine' THEN sqrt(2 * distance)
        WHEN 'proximity' THEN sqrt(width * distance) ELSE distance END
$$;

-- Merges candidates into the best so far. `gaps`, if given, are ascending lower bounds on their
-- distances: candidates are read in growing slices, until the rest are out of reach.
CREATE FUNCTION casestore_internal.rank_candidates(
    q casestore_internal.query, best casestore_internal.ranking, keys integer[], gaps float8[]
) RETURNS casestore_internal.ranking LANGUAGE plpgsql STABLE AS $$
DECLARE
    done integer := 0;
    step bigint := CASE WHEN gaps IS NULL THEN 100 + q.k
        WHEN best.bound < 'Infinity' THEN 16 + q.first_slice ELSE q.first_slice END;
    upto integer;
    slice integer[];
    kept integer;
BEGIN
    LOOP
        upto := least(done + step, coalesce(width_bucket(best.reach, gaps), cardinality(keys), 0));
        EXIT WHEN upto <= done;
        slice := keys[done + 1 : upto];
        IF q.predicate IS NOT NULL THEN
            -- Without gaps nearly all candidates are too far, and need no look at their cases.
            IF gaps IS NULL AND best.bound < 'Infinity' THEN
                SELECT coalesce(r.keys, '{}') INTO slice
                FROM casestore_internal.ranked_points(q.metric, q, slice, best.bound) r;
            END IF;
            slice := casestore_internal.matching_keys(q.case_set, q.predicate, slice);
        END IF;
        slice := slice || best.keys;

        CASE q.metric
        WHEN 'euclidean' THEN SELECT * INTO best.keys, best.distances, best.labels
            FROM casestore_internal.ranked_points('euclidean', q, slice, best.bound);
        WHEN 'proximity' THEN SELECT * INTO best.keys, best.distances, best.labels
            FROM casestore_internal.ranked_points('proximity', q, slice, best.bound);
        ELSE SELECT * INTO best.keys, best.distances, best.labels
            FROM casestore_internal.ranked_points(q.metric, q, slice, best.bound);
        END CASE;

        IF cardinality(best.keys) >= q.k THEN
            best.bound := best.distances[q.k]
                + casestore_internal.tie_margin(q.metric, q.norm, best.distances[q.k]);
            best.reach := q.sketch_error + (1 + casestore_internal.rounding(q.width))
                * casestore_internal.as_gap(q.metric, q.width, best.bound);
            kept := width_bucket(best.bound, best.distances);
            best := ROW(best.keys[: kept], best.distances[: kept], best.labels[: kept],
                best.bound, best.reach);
        END IF;
        done := upto;
        step := step * 4;
    END LOOP;
    RETURN best;
END $$;

-- Merges in the points after one key and up to another, in ever longer stretches.
CREATE FUNCTION casestore_internal.scan_points(
    q casestore_internal.query, best casestore_internal.ranking, after bigint, through integer
) RETURNS casestore_internal.ranking LANGUAGE plpgsql STABLE AS $$
DECLARE
    step bigint := 1000 + 4 * q.first_slice;
    keys integer[];
    gaps float8[];
BEGIN
    WHILE after < through LOOP
        SELECT array_agg(r.key), array_agg(casestore_internal.as_gap(q.metric, q.width, r.distance))
        INTO keys, gaps FROM (
            SELECT p.key, p.distance FROM (
                SELECT * FROM casestore_internal.candidate_points(q.metric, q) p
                WHERE p.key > after AND p.key <= after + step OFFSET 0
            ) p WHERE p.distance <= best.bound ORDER BY p.distance
        ) r;
        best := casestore_internal.rank_candidates(q, best, keys, gaps);
        after := after + step;
        step := step * 8;
    END LOOP;
    RETURN best;
END $$;
