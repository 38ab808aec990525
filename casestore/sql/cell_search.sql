-- The exact cell index. docs/architecture.md derives the bounds.

-- Sets the query's sketch, and how far rounding may have moved it.
CREATE FUNCTION casestore_internal.with_sketch(
    q casestore_internal.query, origin @vector@.vector, components @vector@.vector[]
) RETURNS casestore_internal.query LANGUAGE plpgsql STABLE AS $$
DECLARE
    centred @vector@.vector := @vector@.vector_sub(q.vector, origin);
    norm float8 := @vector@.vector_norm(centred);
    -- The rest's norm comes from a difference of squares, which magnifies errors near zero.
    square_error float8 := 4 * casestore_internal.rounding(q.width) * norm ^ 2 + 1e-36;
    leading_part float8[];
    rest float8;
BEGIN
    SELECT array_agg(s.value), sqrt(greatest(norm ^ 2 - sum(s.value ^ 2), 0))
    INTO leading_part, rest
    FROM (SELECT @vector@.inner_product(unnest(components), centred) AS value) s;
    q.sketch := (leading_part || (rest + 1e-30))::@vector@.vector;
    q.sketch_error := 2 * casestore_internal.rounding(q.width) * norm
        + square_error / greatest(rest, sqrt(square_error));
    RETURN q;
END $$;

-- Whether no case of a cell can lie within `reach`. Each case is nearer to its own centre than to
-- the query's nearest, so it lies beyond the plane halfway between the two.
CREATE FUNCTION casestore_internal.beyond_plane(
    gap float8, nearest_gap float8, between_centres float8, reach float8, norm float8, slack float8
) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT (gap - nearest_gap) * (gap + nearest_gap)
        > 2 * reach * between_centres + slack * (norm + gap + reach) * (norm + gap + reach) + 1e-30
$$;

-- Searches the indexed cases. It gives up, with NULL, rather than look up more than `budget`.
CREATE FUNCTION casestore_internal.search_cells(
    q casestore_internal.query, best casestore_internal.ranking,
    centres @vector@.vector[], budget integer
) RETURNS casestore_internal.ranking LANGUAGE plpgsql STABLE AS $$
DECLARE
    total integer := cardinality(centres);
    sketch @vector@.vector := q.sketch;
    norm float8 := @vector@.vector_norm(sketch);
    slack float8 := (@vector@.vector_dims(sketch) + 4) * 6e-7::float8;
    -- L1 between rotated sketches bounds nothing; between whole vectors it is the tighter bound.
    by_l1 boolean := q.metric = 'manhattan' AND @vector@.vector_dims(sketch) = q.width;
    listed integer := 0;  -- how many of the nearest cells are in the next two arrays
    cells integer[];
    cell_gaps float8[];
    done integer := 0;
    upto integer;
    reach float8;
    keys integer[];
    gaps float8[];
BEGIN
    WHILE done < total LOOP
        reach := least(best.reach, 1e100);
        -- Until k cases are found, widen the probe; then take all that is left in one sweep.
        upto := CASE WHEN best.reach = 'Infinity' THEN least(4 * done + 1, total) ELSE total END;
        IF upto = total AND listed > 0 AND casestore_internal.beyond_plane(
            cell_gaps[listed], cell_gaps[1], cell_gaps[listed] + cell_gaps[1], reach, norm, slack
        ) THEN
            upto := listed;
        ELSIF upto > listed THEN
            listed := CASE WHEN upto > 32 THEN total ELSE least(32, total) END;
            SELECT array_agg(c.cell), array_agg(c.gap) INTO cells, cell_gaps FROM (
                SELECT generate_series(1, total) AS cell,
                    @vector@.l2_distance(unnest(centres), sketch) AS gap
                ORDER BY 2, 1 LIMIT listed
            ) c;
        END IF;

        SELECT array_agg(near.key), array_agg(near.gap) INTO keys, gaps FROM (
            SELECT s.key, s.gap FROM (
                SELECT e.key, CASE WHEN by_l1 THEN @vector@.l1_distance(e.sketch, q.sketch)
                    ELSE @vector@.l2_distance(e.sketch, q.sketch) END AS gap
                FROM (
                    SELECT unnest(b.keys) AS key, unnest(b.sketches) AS sketch
                    FROM (
                        SELECT unnest(cells[done + 1 : upto]) AS cell,
                            unnest(cell_gaps[done + 1 : upto]) AS gap
                    ) c, LATERAL (
                        SELECT b.keys, b.sketches FROM casestore_data.blocks b
                        WHERE b.space = q.space AND b.cell = c.cell
                            AND b.outer_radius >= c.gap * (1 - slack) - reach
                            AND b.inner_radius <= (c.gap + reach) * (1 + slack)
                            AND (b.label = q.not_label OR b.label <> ALL (q.labels)) IS NOT TRUE
                        OFFSET 0
                    ) b
                    WHERE NOT casestore_internal.beyond_plane(c.gap, cell_gaps[1],
                        @vector@.l2_distance(centres[c.cell], centres[cells[1]]),
                        reach, norm, slack)
                ) e
            ) s
            WHERE s.gap <= reach ORDER BY s.gap
        ) near;

        budget := budget - coalesce(cardinality(keys), 0);
        IF budget < 0 THEN
            RETURN NULL;
        ELSIF keys IS NOT NULL THEN
            best := casestore_internal.rank_candidates(q, best, keys, gaps);
        END IF;
        EXIT WHEN reach < 1e100;
        done := upto;
    END LOOP;
    RETURN best;
END $$;
