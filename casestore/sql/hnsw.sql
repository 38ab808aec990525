-- Approximate search. Each graph indexes a table of its own that is written once and never
-- vacuumed: pgvector before 0.8.4 can corrupt an HNSW index when it vacuums deleted rows.

CREATE FUNCTION casestore_internal.graph_table(space_id integer) RETURNS text LANGUAGE sql STABLE
AS $$ SELECT 'casestore_graphs.space_' || space_id $$;

-- HNSW takes vectors up to 2,000 wide, and half-precision ones up to 4,000.
CREATE FUNCTION casestore_internal.graph_type(width integer) RETURNS text LANGUAGE sql STABLE
AS $$ SELECT '@vector_in_text@.' || CASE WHEN width <= 2000 THEN 'vector' ELSE 'halfvec' END $$;

CREATE FUNCTION casestore_internal.drop_graph(space_id integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE casestore_data.spaces s
    SET hnsw_through = NULL, hnsw_ef_search = NULL, hnsw_recall = NULL
    WHERE s.id = space_id AND s.hnsw_through IS NOT NULL;
    IF FOUND THEN
        EXECUTE 'DROP TABLE ' || casestore_internal.graph_table(space_id);
    END IF;
END $$;

CREATE FUNCTION casestore_internal.build_graph(space_id integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    space casestore_data.spaces := (SELECT s FROM casestore_data.spaces s WHERE s.id = space_id);
    graph text := casestore_internal.graph_table(space_id);
    type text := casestore_internal.graph_type(space.width);
BEGIN
    PERFORM casestore_internal.drop_graph(space_id);
    -- Copies of one vector would link only to each other, so they share a node.
    EXECUTE format('CREATE TABLE %s WITH (autovacuum_enabled = off) AS
        SELECT p.vector::%s(%s) AS vector, array_agg(p.key) AS keys
        FROM casestore_data.points p WHERE p.space = %s GROUP BY p.vector
        ORDER BY hashint4(min(p.position))', graph, type, space.width, space_id);
    EXECUTE format('ALTER TABLE %s OWNER TO %s, ALTER vector SET STATISTICS 0',
        graph, casestore_internal.owner());
    PERFORM casestore_internal.apply_privileges(graph::regclass);
    -- Parallel builds could overflow a buffer before pgvector 0.8.2.
    PERFORM set_config('max_parallel_maintenance_workers', '0', true)
    FROM pg_extension e
    WHERE e.extname = 'vector' AND string_to_array(e.extversion, '.')::integer[] < '{0,8,2}';
    PERFORM set_config('maintenance_work_mem',
        least(64 + space.size::bigint * (4 * space.width + 1200) / 1000000, 4000) || 'MB', true);
    EXECUTE format('CREATE INDEX ON %s USING hnsw (vector %s_%s_ops)',
        graph, type, CASE WHEN space.metric = 'manhattan' THEN 'l1' ELSE 'l2' END);
    UPDATE casestore_data.spaces s SET hnsw_through = s.covered_through, hnsw_ef_search = 1000
    WHERE s.id = space_id;
END $$;

CREATE FUNCTION casestore_internal.search_graph(
    q casestore_internal.query, best casestore_internal.ranking, space casestore_data.spaces
) RETURNS casestore_internal.ranking LANGUAGE plpgsql STABLE AS $$
DECLARE
    breadth integer := least(greatest(space.hnsw_ef_search, 4 * q.first_slice), 1000);
    keys integer[];
    gaps float8[];
BEGIN
    -- The graph would return too few, so the caller searches exactly.
    IF 2 * q.k > breadth THEN
        RETURN best;
    END IF;
    PERFORM set_config('hnsw.ef_search', breadth::text, true);
    EXECUTE format('SELECT array_agg(n.key), array_agg(n.gap) FROM (
        SELECT unnest(g.keys) AS key, g.gap FROM (
            SELECT g.keys, g.vector OPERATOR(@vector_in_text@.%s) $1::%s AS gap FROM %s g
            ORDER BY 2 LIMIT %s) g) n',
        CASE WHEN q.metric = 'manhattan' THEN '<+>' ELSE '<->' END,
        casestore_internal.graph_type(q.width), casestore_internal.graph_table(q.space), breadth)
    INTO keys, gaps USING q.vector;
    -- Half-precision gaps are no lower bounds.
    best := casestore_internal.rank_candidates(
        q, best, keys, CASE WHEN q.width <= 2000 THEN gaps END);
    IF space.covered_through > space.hnsw_through AND best.bound < 'Infinity' THEN
        best := casestore_internal.scan_points(q, best, space.hnsw_through, space.covered_through);
    END IF;
    RETURN best;
END $$;

-- Stored cases make easier queries than new rows, which are not in the graph. So each is moved
-- halfway to its tenth neighbour, and the search must miss at most half of what the target allows.
CREATE FUNCTION casestore_internal.tune_graph(space_id integer, target float8)
RETURNS float8 LANGUAGE plpgsql @searching@ AS $$
DECLARE
    space casestore_data.spaces := (SELECT s FROM casestore_data.spaces s WHERE s.id = space_id);
    sample integer[];
    blanks text[];
    queries @vector@.vector[];
    sparses @vector@.sparsevec[];
    bounds float8[];
    breadth integer;
    recall float8;
BEGIN
    IF space.hnsw_recall IS NOT NULL AND space.hnsw_ef_search = 1000 THEN
        RETURN space.hnsw_recall;  -- no search is broader
    END IF;
    sample := casestore_internal.sample_keys(space_id, 300);
    SELECT array_agg(@vector@.vector_mul(@vector@.vector_add(p.vector, o.vector),
            array_fill(0.5, ARRAY[@vector@.vector_dims(p.vector)])::@vector@.vector)),
        array_agg(p.sparse), array_agg(NULL::text)
    INTO queries, sparses, blanks
    FROM casestore_internal.search(space_id, NULL, NULL, NULL, NULL, NULL, sample,
            array_fill(NULL::text, ARRAY[cardinality(sample)]), 10, '{}') a
        JOIN casestore_data.points p ON p.space = space_id AND p.key = a.subject
        JOIN casestore_data.points o
            ON o.space = space_id AND o.key = coalesce(a.keys[a.neighbor_count], a.subject);
    bounds := ARRAY(SELECT a.distances[a.neighbor_count] FROM casestore_internal.search(
        space_id, NULL, NULL, queries, sparses, NULL, NULL, blanks, 10, '{}') a);

    FOREACH breadth IN ARRAY '{48, 70, 100, 150, 220, 320, 480, 700, 1000}'::integer[] LOOP
        UPDATE casestore_data.spaces s SET hnsw_ef_search = breadth WHERE s.id = space_id;
        recall := (
            SELECT coalesce(avg((d.distance <= bounds[a.query + 1])::integer), 1)
            FROM casestore_internal.search(space_id, NULL, NULL, queries, sparses, NULL, NULL,
                coalesce(blanks, '{}'), 10, '{"algorithm": "hnsw"}') a,
                unnest(a.distances) d(distance));
        EXIT WHEN 1 - recall <= (1 - target) / 2;
    END LOOP;
    UPDATE casestore_data.spaces s SET hnsw_recall = recall WHERE s.id = space_id;
    RETURN recall;
END $$;
