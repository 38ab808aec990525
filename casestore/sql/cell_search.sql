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

CREATE FUNCTION casestore_internal.gap(by_l1 boolean, a @vector@.vector, b @vector@.vector)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN by_l1 THEN @vector@.l1_distance(a, b) ELSE @vector@.l2_distance(a, b) END
$$;

-- The blocks of one cell that reach into a shell around its centre, with the distance to each
-- sketch. Sixteen columns cost a third of what unnesting an array does. `by_l1` is a constant
-- wherever this is inlined, so that only one of the two distances is set up for each call.
CREATE FUNCTION casestore_internal.measured_blocks(
    by_l1 boolean, s @vector@.vector, space integer, cell integer, low float8, high float8,
    labels text[], not_label text
) RETURNS TABLE (keys integer[], gaps float8[]) LANGUAGE sql STABLE AS $$
    SELECT b.keys, ARRAY[
        casestore_internal.gap(by_l1, b.sketch_1, s), casestore_internal.gap(by_l1, b.sketch_2, s),
        casestore_internal.gap(by_l1, b.sketch_3, s), casestore_internal.gap(by_l1, b.sketch_4, s),
        casestore_internal.gap(by_l1, b.sketch_5, s), casestore_internal.gap(by_l1, b.sketch_6, s),
        casestore_internal.gap(by_l1, b.sketch_7, s), casestore_internal.gap(by_l1, b.sketch_8, s),
        casestore_internal.gap(by_l1, b.sketch_9, s), casestore_internal.gap(by_l1, b.sketch_10, s),
        casestore_internal.gap(by_l1, b.sketch_11, s), casestore_internal.gap(by_l1, b.sketch_12, s),
        casestore_internal.gap(by_l1, b.sketch_13, s), casestore_internal.gap(by_l1, b.sketch_14, s),
        casestore_internal.gap(by_l1, b.sketch_15, s), casestore_internal.gap(by_l1, b.sketch_16, s)]
    FROM casestore_data.blocks b
    WHERE b.space = $3 AND b.cell = $4 AND b.outer_radius >= low AND b.inner_radius <= high
        AND (b.label = not_label OR b.label <> ALL (labels)) IS NOT TRUE
    OFFSET 0
$$;

-- Whether no case of a cell can lie within `reach`. Each case is nearer to its own centre than to
-- the query's nearest, so it lies beyond the plane halfway between the two.
CREATE FUNCTION casestore_internal.beyond_plane(
    gap float8, nearest_gap float8, between_centres float8, reach float8, rounding float8
) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT gap * gap - nearest_gap * nearest_gap > 2 * reach * between_centres + rounding
$$;

-- The sketches within `reach` in these cells, nearest first. An earlier round gave those within
-- `seen_reach` in the cells nearer than `seen_gap`.
CREATE FUNCTION casestore_internal.sketches_within(
    by_l1 boolean, sketch @vector@.vector, space integer, labels text[], not_label text,
    cells integer[], cell_gaps float8[], reach float8, slack float8,
    seen_gap float8, seen_reach float8
) RETURNS TABLE (keys integer[], gaps float8[]) LANGUAGE sql STABLE AS $$
    SELECT array_agg(near.key), array_agg(near.gap) FROM (
        SELECT e.key, e.gap FROM (
            SELECT unnest(b.keys) AS key, unnest(b.gaps) AS gap, c.gap < seen_gap AS is_seen
            FROM (SELECT unnest(cells) AS cell, unnest(cell_gaps) AS gap) c,
                casestore_internal.measured_blocks(by_l1, sketch, space, c.cell,
                    c.gap * (1 - slack) - reach, (c.gap + reach) * (1 + slack), labels, not_label) b
            WHERE reach >= ANY (b.gaps) AND (c.gap >= seen_gap OR reach > seen_reach)
        ) e
        WHERE e.gap <= reach AND NOT (e.is_seen AND e.gap <= seen_reach) ORDER BY e.gap
    ) near
$$;

-- The gap of the n-th nearest sketch in one cell.
CREATE FUNCTION casestore_internal.nth_gap(
    by_l1 boolean, sketch @vector@.vector, space integer, labels text[], not_label text,
    cell integer, n bigint
) RETURNS TABLE (gap float8) LANGUAGE sql STABLE AS $$
    SELECT unnest(b.gaps) FROM casestore_internal.measured_blocks(
        by_l1, sketch, space, cell, 0, 'Infinity', labels, not_label) b
    ORDER BY 1 OFFSET n - 1 LIMIT 1
$$;

-- The gaps, with NULL for the cells that hold none of the keys.
CREATE FUNCTION casestore_internal.gaps_of_cells_with(space_id integer, keys integer[], gaps float8[])
RETURNS float8[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    cells_by_key smallint[]
        := (SELECT i.cells_by_key FROM casestore_data.cell_indexes i WHERE i.space = space_id);
BEGIN
    RETURN ARRAY(
        SELECT CASE WHEN c.cell::smallint IN (SELECT cells_by_key[unnest(keys)]) THEN c.gap END
        FROM (SELECT generate_subscripts(gaps, 1) AS cell, unnest(gaps) AS gap) c);
END $$;

-- Searches the indexed cases. It gives up, with NULL, rather than look up more than `budget`.
CREATE FUNCTION casestore_internal.search_cells(
    q casestore_internal.query, best casestore_internal.ranking,
    centres @vector@.vector[], scope casestore_internal.scope, budget integer
) RETURNS casestore_internal.ranking LANGUAGE plpgsql STABLE AS $$
DECLARE
    unbounded CONSTANT float8 := 1e100;
    total integer := cardinality(centres);
    sketch @vector@.vector := q.sketch;
    norm float8 := @vector@.vector_norm(sketch);
    slack float8 := (@vector@.vector_dims(sketch) + 4) * 6e-7::float8;
    is_whole boolean := @vector@.vector_dims(sketch) = q.width AND q.metric <> 'proximity';
    -- L1 between rotated sketches bounds nothing; between whole vectors it is the tighter bound.
    by_l1 boolean := is_whole AND q.metric = 'manhattan';
    all_gaps float8[] := ARRAY(SELECT @vector@.l2_distance(unnest(centres), sketch));
    nearest_gap float8 := (SELECT min(g.gap) FROM (SELECT unnest(all_gaps) AS gap) g);
    nearest integer := array_position(all_gaps, nearest_gap);
    nearest_centre @vector@.vector := centres[nearest];
    -- Whether the nearest sketches are the nearest eligible cases, unless some were deleted.
    is_plain boolean := is_whole AND q.predicate IS NULL AND q.leaf IS NULL;
    wanted integer := CASE WHEN is_plain THEN q.k ELSE q.first_slice END
        + coalesce(cardinality(q.excluded), 0);
    reach float8;
    probed integer;  -- how many of the nearest cells to read
    seen_gap float8 := 0;
    seen_reach float8 := 0;
    pool integer[];
    farthest float8;
    rounding float8;
    cells integer[];
    cell_gaps float8[];
    keys integer[];
    gaps float8[];
BEGIN
    -- A guess at the k-th distance. If it proves too short, the loop goes round again.
    IF by_l1 THEN
        SELECT * INTO reach FROM casestore_internal.nth_gap(
            true, sketch, q.space, q.labels, q.not_label, nearest, wanted);
    ELSE
        SELECT * INTO reach FROM casestore_internal.nth_gap(
            false, sketch, q.space, q.labels, q.not_label, nearest, wanted);
    END IF;
    probed := CASE WHEN reach IS NULL THEN 2 WHEN is_plain THEN total ELSE 4 END;
    reach := coalesce(
        reach * (1 + 2 * casestore_internal.rounding(q.width)) + 3e-7 * q.norm + 2 * q.sketch_error,
        unbounded);

    LOOP
        IF probed < total THEN
            SELECT array_agg(c.cell), array_agg(c.gap) INTO cells, cell_gaps FROM (
                SELECT generate_series(1, total) AS cell, unnest(all_gaps) AS gap
                ORDER BY 2 LIMIT probed
            ) c WHERE c.gap IS NOT NULL;
        ELSE
            -- Two centres are at most the sum of their gaps apart, which rules out most cells.
            rounding := 4 * slack * (norm + nearest_gap + 3 * reach) ^ 2 + 1e-30;
            farthest := reach + sqrt((nearest_gap + reach) ^ 2 + rounding);
            SELECT array_agg(c.cell), array_agg(c.gap) INTO cells, cell_gaps
            FROM (SELECT generate_series(1, total) AS cell, unnest(all_gaps) AS gap) c
            WHERE c.gap <= farthest AND NOT casestore_internal.beyond_plane(c.gap, nearest_gap,
                @vector@.l2_distance(centres[c.cell], nearest_centre), reach, rounding);
        END IF;
        IF by_l1 THEN
            SELECT * INTO keys, gaps FROM casestore_internal.sketches_within(
                true, sketch, q.space, q.labels, q.not_label, cells, cell_gaps, reach, slack,
                seen_gap, seen_reach);
        ELSE
            SELECT * INTO keys, gaps FROM casestore_internal.sketches_within(
                false, sketch, q.space, q.labels, q.not_label, cells, cell_gaps, reach, slack,
                seen_gap, seen_reach);
        END IF;

        IF cardinality(keys) > cardinality(pool) / 30 THEN
            SELECT array_agg(c.key), array_agg(c.gap) INTO keys, gaps
            FROM (SELECT unnest(keys) AS key, unnest(gaps) AS gap) c
            WHERE (c.key IN (SELECT unnest(pool))) IS TRUE;
        END IF;
        IF keys IS NOT NULL THEN
            budget := budget - cardinality(keys);
            IF budget < 0 THEN
                RETURN NULL;
            END IF;
            best := casestore_internal.rank_candidates(q, best, keys, gaps);
        END IF;
        EXIT WHEN probed >= total AND least(best.reach, unbounded) <= reach;
        seen_gap := CASE WHEN probed >= total THEN unbounded
            ELSE coalesce(cell_gaps[cardinality(cells)], 0) END;
        seen_reach := reach;
        -- The filter passes other regions than the query's: drop the cells that it rules out.
        IF best.reach >= unbounded AND scope.slot IS NOT NULL AND pool IS NULL
            AND coalesce(cardinality(best.keys), 0) < q.k / 2.0
        THEN
            pool := casestore_internal.strip_keys(q.case_set, scope);
            all_gaps := casestore_internal.gaps_of_cells_with(q.space, pool, all_gaps);
        END IF;
        -- Until k cases are found, widen the probe; then take all that is in reach in one sweep.
        probed := CASE WHEN best.reach < unbounded THEN total
            WHEN reach < unbounded THEN 4 ELSE 4 * probed END;
        reach := least(best.reach, unbounded);
    END LOOP;
    RETURN best;
END $$;

-- `gone` is ascending.
CREATE FUNCTION casestore_internal.erase_sketches(space_id integer, gone integer[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE (
        SELECT format('UPDATE casestore_data.blocks b SET %s, keys = ARRAY(
                SELECT CASE WHEN u.key NOT IN (SELECT unnest($2)) THEN u.key END
                FROM unnest(b.keys) u(key))
            WHERE b.space = $1 AND casestore_internal.holds_any(b.keys, $2)',
            string_agg(format('sketch_%1$s = CASE WHEN b.keys[%1$s] NOT IN (SELECT unnest($2))
                THEN b.sketch_%1$s END', n), ', '))
        FROM generate_series(1, 16) n)
    USING space_id, gone;
    DELETE FROM casestore_data.blocks b
    WHERE b.space = space_id AND array_remove(b.keys, NULL) = '{}';
END $$;
