-- From queries to answers: choosing a way to search, and gathering the evidence around the result.

-- The nearest q.k eligible cases. `pool`, if given, holds every eligible key, and maybe others.
CREATE FUNCTION casestore_internal.nearest(
    q casestore_internal.query, space casestore_data.spaces, scope casestore_internal.scope,
    centres @vector@.vector[], pool integer[], algorithm text, leaf_size integer
) RETURNS casestore_internal.ranking LANGUAGE plpgsql STABLE AS $$
DECLARE
    nothing casestore_internal.ranking := ('{}', '{}', '{}', 'Infinity', 'Infinity');
    best casestore_internal.ranking;
    -- What ranking every eligible case would cost; an index is dropped once it costs as much.
    budget integer := least(space.size, scope.estimate, leaf_size);
BEGIN
    q.first_slice := least(space.size + 1, (q.k + 2)::bigint * CASE
        WHEN q.predicate IS NULL THEN 1 ELSE 2 + 2 * (space.size / (budget + 1)) END);
    IF pool IS NOT NULL THEN
        RETURN casestore_internal.rank_candidates(q, nothing, pool, NULL);
    END IF;

    IF algorithm = 'hnsw' AND q.leaf IS NULL THEN
        best := casestore_internal.search_graph(q, nothing, space);
        IF best.bound < 'Infinity' THEN
            RETURN best;
        END IF;
    END IF;
    IF algorithm <> 'brute' AND (leaf_size IS NULL OR leaf_size > 400) THEN
        best := CASE WHEN space.kind = 'leaves'
            THEN casestore_internal.search_leaves(q, nothing, budget, centres IS NULL) END;
        IF best.bound IS NULL AND centres IS NOT NULL THEN
            best := casestore_internal.search_cells(q, nothing, centres, scope,
                CASE WHEN space.kind = 'leaves' THEN 2000 + budget / 20 ELSE budget END);
            IF best.bound IS NULL AND space.kind = 'leaves' THEN
                best := casestore_internal.search_leaves(q, nothing, budget, true);
            ELSIF best.bound IS NOT NULL AND space.covered_through > space.indexed_through THEN
                best := casestore_internal.scan_points(
                    q, best, space.indexed_through, space.covered_through);
            END IF;
        END IF;
        IF best.bound IS NOT NULL THEN
            RETURN best;
        END IF;
    END IF;

    IF q.leaf IS NOT NULL THEN
        pool := casestore_internal.leaf_keys(q.space, q.leaf);
    ELSIF scope.estimate < space.size / 4 THEN
        pool := casestore_internal.strip_keys(q.case_set, scope);
    ELSIF q.predicate IS NOT NULL AND scope.slot IS NULL THEN
        pool := casestore_internal.matching_keys(q.case_set, q.predicate, NULL);
        q.predicate := NULL;
    ELSE
        RETURN casestore_internal.scan_points(q, nothing, 0, space.covered_through);
    END IF;
    RETURN casestore_internal.rank_candidates(q, nothing, pool, NULL);
END $$;

-- Facts about a tie for the k-th place that leaves some cases out.
CREATE FUNCTION casestore_internal.tie_facts(
    q casestore_internal.query, best casestore_internal.ranking, k integer, by_label boolean
) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    margin float8 := casestore_internal.tie_margin(q.metric, q.norm, best.distances[k]);
    last integer := width_bucket(best.distances[k] + margin, best.distances);
    first integer := k;
BEGIN
    IF last <= k THEN
        RETURN '{}';
    END IF;
    WHILE first > 1 AND best.distances[first - 1] >= best.distances[k] - margin LOOP
        first := first - 1;
    END LOOP;
    RETURN jsonb_build_object(
        'tie_size', last - first + 1, 'tie_shown', k - first + 1, 'tie_labels', (
            SELECT jsonb_object_agg(t.label, t.size) FROM (
                SELECT u.label, count(*) AS size FROM unnest(best.labels[first : last]) u(label)
                WHERE by_label GROUP BY u.label) t));
END $$;

CREATE FUNCTION casestore_internal.new_query(space casestore_data.spaces, k integer)
RETURNS casestore_internal.query LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    q casestore_internal.query;
BEGIN
    q.case_set := space.case_set;
    q.space := space.id;
    q.metric := space.metric;
    q.width := space.width;
    q.k := k;
    q.first_slice := k;
    q.sketch_error := 1e-18;
    RETURN q;
END $$;

CREATE FUNCTION casestore_internal.aimed_at(
    q casestore_internal.query, vector @vector@.vector, sparse @vector@.sparsevec
) RETURNS casestore_internal.query LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    empty CONSTANT @vector@.sparsevec := '{}/@SPARSE_WIDTH@';
BEGIN
    q.vector := vector;
    q.sketch := vector;
    q.sparse := coalesce(sparse, empty);
    q.sparse_mass := CASE WHEN q.metric = 'manhattan' THEN @vector@.l1_distance(q.sparse, empty)
        ELSE @vector@.sparsevec_l2_squared_distance(q.sparse, empty) END;
    q.norm := coalesce(@vector@.vector_norm(vector), 0) + @vector@.l2_norm(q.sparse);
    RETURN q;
END $$;

-- A misfit would fail only on meeting a case, and so tell without an audit row that there is one.
CREATE FUNCTION casestore_internal.fits_space(q casestore_internal.query)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT (q.norm < 200 * @MAX_COORDINATE@::float8 AND CASE WHEN q.metric = 'proximity'
        THEN @vector@.vector_dims(q.vector) = least(q.width, 96) AND q.sparse_mass = q.width
            AND replace(replace(q.sparse::text, ':1,', ''), ':1}', '') NOT LIKE '%:%'
        ELSE @vector@.vector_dims(q.vector) = q.width END) IS TRUE
$$;

-- Answers queries, given as points or as the keys of stored cases. Being STABLE, it reads the
-- space, its index and its points on one snapshot.
CREATE FUNCTION casestore_internal.search(
    space_id integer, revision integer, policy casestore_data.policies,
    vectors @vector@.vector[], sparses @vector@.sparsevec[], leaves integer[], subjects integer[],
    predictions text[], k integer, options jsonb
) RETURNS SETOF casestore_internal.answer LANGUAGE plpgsql STABLE AS $$
DECLARE
    algorithm text := coalesce(options ->> 'algorithm', 'auto');
    opposing integer := coalesce((options ->> 'opposing')::integer, 0);
    wide_k integer := (options ->> 'wide_k')::integer;
    space casestore_data.spaces;
    classifies boolean;
    centres @vector@.vector[];
    origin @vector@.vector;
    components @vector@.vector[];
    class_sizes jsonb;
    scope casestore_internal.scope;
    pool integer[];
    base casestore_internal.query;
    q casestore_internal.query;
    stored casestore_data.points;
    leaf_size integer;
    best casestore_internal.ranking;
    more casestore_internal.ranking;
    supporting integer;
    answer casestore_internal.answer;
BEGIN
    space := casestore_internal.current_space(space_id, revision);
    SELECT i.centres, i.origin, i.components, s.task = 'classification', (
        SELECT jsonb_object_agg(c.label, c.size) FROM casestore_data.classes c
        WHERE c.space = space_id AND c.label = ANY (predictions))
    INTO centres, origin, components, classifies, class_sizes
    FROM casestore_data.case_sets s LEFT JOIN casestore_data.cell_indexes i ON i.space = space_id
    WHERE s.id = space.case_set;

    IF algorithm = 'hnsw' AND space.hnsw_through IS NULL THEN
        PERFORM casestore_internal.refuse_changed();
    END IF;

    base := casestore_internal.new_query(space, greatest(k, wide_k));
    IF options ? 'where' OR options ? 'exclude' THEN
        scope := casestore_internal.compile_scope(space, policy, options);
        base.labels := scope.labels;
        IF options ? 'exclude' AND NOT policy.pseudonymous_ids THEN
            base.excluded := array_remove(casestore_internal.live_keys(policy,
                casestore_internal.canonical_ids(policy, options -> 'exclude')), NULL);
        END IF;
        base.predicate := scope.predicate;
        -- Below this size, ranking all that pass is cheaper than finding k of them by distance.
        IF scope.estimate <= 1.5 * sqrt((base.k + 2)::float8 * space.size) THEN
            pool := casestore_internal.strip_keys(space.case_set, scope);
            IF cardinality(pool) <= 500 OR cardinality(predictions) > 1 THEN
                pool := casestore_internal.matching_keys(space.case_set, base.predicate, pool);
                base.predicate := NULL;
            END IF;
        END IF;
    END IF;

    FOR i IN 1 .. cardinality(predictions) LOOP
        answer := ROW(i - 1, '{}', '{}', 0, NULL, predictions[i], '{}');
        IF subjects IS NULL THEN
            q := casestore_internal.aimed_at(base, vectors[i], sparses[i]);
            q.leaf := CASE WHEN space.kind = 'groups' THEN coalesce(leaves[i], -1) END;
            IF NOT casestore_internal.fits_space(q) THEN
                PERFORM casestore_internal.refuse('invalid_parameter_value',
                    'The query is not a point of this space.', 'Search through casestore.explain.');
            END IF;
        ELSE
            SELECT * INTO stored FROM casestore_data.points p
            WHERE p.space = space_id AND p.key = subjects[i];
            -- An error would tell, with no audit row, whether the case exists.
            IF NOT FOUND THEN
                answer.facts := '{"unknown_case": true}';
                RETURN NEXT answer;
                CONTINUE;
            END IF;
            q := casestore_internal.aimed_at(base, stored.vector, stored.sparse);
            q.leaf := stored.leaf;
            q.excluded := q.excluded || stored.key;
            answer.subject := stored.key;
            IF answer.predicted IS NULL THEN
                answer.predicted := stored.label;
                class_sizes := (SELECT jsonb_object_agg(c.label, c.size)
                    FROM casestore_data.classes c
                    WHERE c.space = space_id AND c.label = ANY (predictions || stored.label));
            END IF;
        END IF;
        IF components IS NOT NULL AND algorithm <> 'brute' THEN
            q := casestore_internal.with_sketch(q, origin, components);
        END IF;
        IF q.leaf IS NOT NULL THEN
            leaf_size := casestore_internal.leaf_size(space_id, q.leaf);
        END IF;

        best := casestore_internal.nearest(q, space, scope, centres, pool, algorithm, leaf_size);
        answer.keys := coalesce(best.keys[: k], '{}');
        answer.distances := coalesce(best.distances[: k], '{}');
        IF classifies AND answer.predicted IS NOT NULL AND space.size > 0 THEN
            answer.facts := jsonb_build_object('base_rate',
                coalesce((class_sizes -> answer.predicted)::float8, 0) / space.size);
        END IF;
        IF cardinality(best.keys) > k THEN
            answer.facts := answer.facts || casestore_internal.tie_facts(q, best, k, classifies);
        END IF;
        IF wide_k IS NOT NULL THEN
            answer.facts := answer.facts || jsonb_build_object('wide_correspondence', (
                SELECT coalesce(sum(casestore_internal.weight(u.distance))
                        FILTER (WHERE u.label = answer.predicted), 0)
                    / sum(casestore_internal.weight(u.distance))
                FROM unnest(best.distances[: wide_k], best.labels[: wide_k]) u(distance, label)));
        END IF;

        IF q.leaf IS NOT NULL THEN
            answer.facts := answer.facts
                || jsonb_build_object('leaf_size', leaf_size, 'in_leaf', cardinality(answer.keys));
            q.not_leaf := q.leaf;
            q.leaf := NULL;
            q.k := k - cardinality(answer.keys);
            IF space.pads_group AND q.k > 0 THEN
                more := casestore_internal.nearest(
                    q, space, scope, centres, pool, algorithm, NULL);
                answer.keys := answer.keys || more.keys[: q.k];
                answer.distances := answer.distances || more.distances[: q.k];
                IF cardinality(more.keys) > q.k THEN
                    answer.facts := answer.facts
                        || casestore_internal.tie_facts(q, more, q.k, classifies);
                END IF;
            END IF;
            -- Leaves are often pure, so the cases for and against are sought everywhere.
            q.not_leaf := NULL;
            best := NULL;
        END IF;
        answer.neighbor_count := cardinality(answer.keys);

        IF classifies AND answer.predicted IS NOT NULL AND (opposing > 0 OR wide_k IS NOT NULL) THEN
            q.k := greatest(opposing, 1);
            q.not_label := answer.predicted;
            more := casestore_internal.nearest(q, space, scope, centres, pool, algorithm, NULL);
            answer.keys := answer.keys || more.keys[: opposing];
            answer.distances := answer.distances || more.distances[: opposing];
            supporting := array_position(best.labels, answer.predicted);
            IF supporting IS NULL AND class_sizes ? answer.predicted
                AND (answer.predicted <> ALL (q.labels)) IS NOT TRUE
            THEN
                q.k := 1;
                q.not_label := NULL;
                q.labels := ARRAY[answer.predicted];
                best := casestore_internal.nearest(
                    q, space, scope, centres, pool, algorithm, NULL);
                supporting := 1;
            END IF;
            answer.facts := answer.facts || jsonb_build_object(
                'supporting_distance', best.distances[supporting],
                'opposing_distance', more.distances[1]);
        END IF;
        RETURN NEXT answer;
    END LOOP;
END $$;
