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

-- A whole vector as its own sketch. search/cells.py pads the stored ones alike.
CREATE FUNCTION casestore_internal.padded(vector @vector@.vector)
RETURNS @vector@.vector LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN @vector@.vector_dims(vector) < 16 OR @vector@.vector_dims(vector) % 8 = 0
        THEN vector ELSE @vector@.vector_concat(vector,
            @vector@.subvector('[0,0,0,0,0,0,0]'::@vector@.vector,
                1, 8 - @vector@.vector_dims(vector) % 8)) END
$$;

CREATE FUNCTION casestore_internal.gap(by_l1 boolean, a @vector@.vector, b @vector@.vector)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN by_l1 THEN @vector@.l1_distance(a, b) ELSE @vector@.l2_distance(a, b) END
$$;

CREATE FUNCTION casestore_internal.near(a @vector@.vector, b @vector@.vector, square float8)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT @vector@.vector_l2_squared_distance(a, b) <= square
$$;

-- The blocks of one cell that reach into a shell around its centre, with the distance to each
-- sketch. Sixteen columns cost a third of what unnesting an array does.
-- `sifted` first drops the blocks with no squared distance up to `r`, which pays if most go. It and
-- `l1` are constants wherever this is inlined, so that a call sets up only what it uses.
CREATE FUNCTION casestore_internal.measured_blocks(
    l1 boolean, sifted boolean, r float8, s @vector@.vector, space integer, cell integer,
    low float8, high float8, labels text[], not_label text
) RETURNS TABLE (keys integer[], gaps float8[]) LANGUAGE sql STABLE AS $$
    SELECT b.keys, ARRAY[
        casestore_internal.gap(l1, b.sketch_1, s), casestore_internal.gap(l1, b.sketch_2, s),
        casestore_internal.gap(l1, b.sketch_3, s), casestore_internal.gap(l1, b.sketch_4, s),
        casestore_internal.gap(l1, b.sketch_5, s), casestore_internal.gap(l1, b.sketch_6, s),
        casestore_internal.gap(l1, b.sketch_7, s), casestore_internal.gap(l1, b.sketch_8, s),
        casestore_internal.gap(l1, b.sketch_9, s), casestore_internal.gap(l1, b.sketch_10, s),
        casestore_internal.gap(l1, b.sketch_11, s), casestore_internal.gap(l1, b.sketch_12, s),
        casestore_internal.gap(l1, b.sketch_13, s), casestore_internal.gap(l1, b.sketch_14, s),
        casestore_internal.gap(l1, b.sketch_15, s), casestore_internal.gap(l1, b.sketch_16, s)]
    FROM casestore_data.blocks b
    WHERE b.space = $5 AND b.cell = $6 AND b.outer_radius >= low AND b.inner_radius <= high
        AND (b.label = not_label OR b.label <> ALL (labels)) IS NOT TRUE AND (
        casestore_internal.near(b.sketch_1, s, r) OR casestore_internal.near(b.sketch_2, s, r) OR
        casestore_internal.near(b.sketch_3, s, r) OR casestore_internal.near(b.sketch_4, s, r) OR
        casestore_internal.near(b.sketch_5, s, r) OR casestore_internal.near(b.sketch_6, s, r) OR
        casestore_internal.near(b.sketch_7, s, r) OR casestore_internal.near(b.sketch_8, s, r) OR
        casestore_internal.near(b.sketch_9, s, r) OR casestore_internal.near(b.sketch_10, s, r) OR
        casestore_internal.near(b.sketch_11, s, r) OR casestore_internal.near(b.sketch_12, s, r) OR
        casestore_internal.near(b.sketch_13, s, r) OR casestore_internal.near(b.sketch_14, s, r) OR
        casestore_internal.near(b.sketch_15, s, r) OR casestore_internal.near(b.sketch_16, s, r) OR
        NOT sifted)
    OFFSET 0
$$;

-- The cells that may hold a case within `reach`, nearest first, given the query's gap to each
-- centre. Along the line from the centre of `home` to another, the query has come
-- (home_gap² + span² - gap²) / (2 · span), and that cell's cases begin at its clearance.
CREATE FUNCTION casestore_internal.cells_in_reach(
    space integer, home integer, home_gap float8, all_gaps float8[], reach float8, slack float8
) RETURNS TABLE (cells integer[], gaps float8[]) LANGUAGE sql STABLE AS $$
    SELECT array_agg(c.cell), array_agg(c.gap) FROM (
        SELECT c.cell, c.gap FROM (
            SELECT c.cell::integer, all_gaps[c.cell] AS gap, c.span, c.clearance FROM (
                SELECT unnest(w.cells[: w.n]) AS cell, unnest(w.spans[: w.n]) AS span,
                    unnest(w.clearances[: w.n]) AS clearance
                FROM (
                    SELECT w.*, width_bucket(
                        least((home_gap + reach) * (1 + slack), 1e38)::real, w.clearances) AS n
                    FROM casestore_data.surroundings w WHERE w.space = $1 AND w.cell = home
                    OFFSET 0
                ) w
            ) c
        ) c
        WHERE c.gap * c.gap * (1 - slack)
                + c.span * (2 * (c.clearance - reach) - c.span * (1 + slack))
            <= home_gap * home_gap * (1 + slack) + 1e-30
        ORDER BY 2
    ) c
$$;

-- The sketches within `reach` in these cells, nearest first. An earlier round gave those within
-- `seen_reach` in the cells nearer than `seen_gap`.
CREATE FUNCTION casestore_internal.sketches_within(
    l1 boolean, sifted boolean, sketch @vector@.vector, space integer, labels text[],
    not_label text, cells integer[], cell_gaps float8[], reach float8, square float8, slack float8,
    seen_gap float8, seen_reach float8
) RETURNS TABLE (keys integer[], gaps float8[]) LANGUAGE sql STABLE AS $$
    SELECT array_agg(near.key), array_agg(near.gap) FROM (
        SELECT e.key, e.gap FROM (
            SELECT unnest(b.keys) AS key, unnest(b.gaps) AS gap, c.gap < seen_gap AS is_seen
            FROM (SELECT unnest(cells) AS cell, unnest(cell_gaps) AS gap) c,
                casestore_internal.measured_blocks(l1, sifted, square, sketch, space, c.cell,
                    c.gap * (1 - slack) - reach, (c.gap + reach) * (1 + slack), labels, not_label) b
            WHERE reach >= ANY (b.gaps) AND (c.gap >= seen_gap OR reach > seen_reach)
        ) e
        WHERE e.gap <= reach AND NOT (e.is_seen AND e.gap <= seen_reach) ORDER BY e.gap
    ) near
$$;

-- The gap of the n-th nearest sketch in one cell.
CREATE FUNCTION casestore_internal.nth_gap(
    l1 boolean, sketch @vector@.vector, space integer, labels text[], not_label text,
    cell integer, n bigint
) RETURNS TABLE (gap float8) LANGUAGE sql STABLE AS $$
    SELECT unnest(b.gaps) FROM casestore_internal.measured_blocks(
        l1, false, NULL, sketch, space, cell, 0, 'Infinity', labels, not_label) b
    ORDER BY 1 OFFSET n - 1 LIMIT 1
$$;

-- The gaps, with NULL for the cells whose one label the query rules out; and the nearest other.
CREATE FUNCTION casestore_internal.gaps_of_cells_for(
    q casestore_internal.query, INOUT gaps float8[], OUT nearest integer
) LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT array_agg(c.gap), array_position(array_agg(c.gap), min(c.gap)) INTO gaps, nearest FROM (
        SELECT CASE WHEN (c.label = q.not_label OR c.label <> ALL (q.labels)) IS NOT TRUE
            THEN c.gap END AS gap
        FROM (SELECT unnest(i.sole_labels) AS label, unnest(gaps) AS gap
            FROM casestore_data.cell_indexes i WHERE i.space = q.space) c
    ) c;
END $$;

-- The gaps, with NULL for the cells that hold none of the keys.
CREATE FUNCTION casestore_internal.gaps_of_cells_with(
    space_id integer, keys integer[], gaps float8[]
) RETURNS float8[] LANGUAGE plpgsql STABLE AS $$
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
    few_cells CONSTANT integer := 24;
    sketch @vector@.vector := casestore_internal.padded(q.sketch);
    slack float8 := (@vector@.vector_dims(sketch) + 4) * 6e-7::float8;
    is_whole boolean := @vector@.vector_dims(q.sketch) = q.width AND q.metric <> 'proximity';
    -- L1 between rotated sketches bounds nothing; between whole vectors it is the tighter bound.
    by_l1 boolean := is_whole AND q.metric = 'manhattan';
    -- Whether the nearest sketches are the nearest eligible cases, unless some were deleted.
    is_plain boolean := is_whole AND q.predicate IS NULL AND q.leaf IS NULL;
    -- Whether few sketches will be in reach, as they leave out little.
    is_tight boolean := q.predicate IS NULL AND q.leaf IS NULL
        AND (is_whole OR @vector@.vector_dims(sketch) <= 64);
    wanted integer := CASE WHEN is_plain THEN q.k ELSE q.first_slice END
        + coalesce(cardinality(q.excluded), 0);
    all_gaps float8[];
    home integer;
    home_gap float8;
    nearest integer;  -- of the cells that may hold an eligible case
    reach float8;
    square float8;
    probed integer;  -- how many of the cells in reach to read
    next_gap float8;  -- of the first that is left unread
    seen_gap float8 := 0;
    seen_reach float8 := 0;
    pool integer[];
    cells integer[];
    cell_gaps float8[];
    keys integer[];
    gaps float8[];
BEGIN
    SELECT array_agg(c.gap), min(c.gap) INTO all_gaps, home_gap
    FROM (SELECT @vector@.l2_distance(unnest(centres), sketch) AS gap) c;
    home := array_position(all_gaps, home_gap);
    nearest := home;
    IF q.not_label IS NOT NULL OR q.labels IS NOT NULL THEN
        SELECT * INTO all_gaps, nearest FROM casestore_internal.gaps_of_cells_for(q, all_gaps);
    END IF;
    -- Listing the few that a filter may pass is cheaper than trying the many that it will not.
    IF scope.estimate < 20 * q.first_slice THEN
        pool := casestore_internal.strip_keys(q.case_set, scope);
        all_gaps := casestore_internal.gaps_of_cells_with(q.space, pool, all_gaps);
    END IF;

    -- A guess at the k-th distance. If it proves too short, the loop goes round again.
    IF by_l1 THEN
        SELECT * INTO reach FROM casestore_internal.nth_gap(
            true, sketch, q.space, q.labels, q.not_label, nearest, wanted);
    ELSE
        SELECT * INTO reach FROM casestore_internal.nth_gap(
            false, sketch, q.space, q.labels, q.not_label, nearest, wanted);
    END IF;
    reach := coalesce(
        reach * (1 + 2 * casestore_internal.rounding(q.width)) + 3e-7 * q.norm + 2 * q.sketch_error,
        unbounded);

    LOOP
        SELECT * INTO cells, cell_gaps FROM casestore_internal.cells_in_reach(
            q.space, home, home_gap, all_gaps, reach, slack);
        -- Before a long sweep, the nearest cells shorten the reach.
        probed := coalesce(probed, CASE WHEN reach = unbounded THEN 2
            WHEN is_tight AND cardinality(cells) <= few_cells THEN few_cells
            ELSE greatest(4, cardinality(cells) / 16) END);
        next_gap := cell_gaps[probed + 1];
        IF next_gap IS NOT NULL THEN
            cells := cells[: probed];
            cell_gaps := cell_gaps[: probed];
        END IF;
        IF by_l1 THEN
            SELECT * INTO keys, gaps FROM casestore_internal.sketches_within(
                true, false, sketch, q.space, q.labels, q.not_label, cells, cell_gaps,
                reach, NULL, slack, seen_gap, seen_reach);
        ELSIF cardinality(cells) > few_cells / 2 AND is_tight THEN
            square := reach * reach * (1 + 1e-12);
            SELECT * INTO keys, gaps FROM casestore_internal.sketches_within(
                false, true, sketch, q.space, q.labels, q.not_label, cells, cell_gaps,
                reach, square, slack, seen_gap, seen_reach);
        ELSE
            SELECT * INTO keys, gaps FROM casestore_internal.sketches_within(
                false, false, sketch, q.space, q.labels, q.not_label, cells, cell_gaps,
                reach, NULL, slack, seen_gap, seen_reach);
        END IF;

        IF cardinality(keys) > cardinality(pool) / 12 THEN
            SELECT array_agg(c.key), array_agg(c.gap) INTO keys, gaps
            FROM (SELECT unnest(keys) AS key, unnest(gaps) AS gap) c
            WHERE (c.key IN (SELECT unnest(pool))) IS TRUE;
            q.first_slice := q.k + 2;
        END IF;
        IF keys IS NOT NULL THEN
            budget := budget - cardinality(keys);
            IF budget < 0 THEN
                RETURN NULL;
            END IF;
            best := casestore_internal.rank_candidates(q, best, keys, gaps);
        END IF;
        EXIT WHEN next_gap IS NULL AND least(best.reach, unbounded) <= reach;
        seen_gap := coalesce(next_gap, unbounded);
        seen_reach := reach;
        -- The filter passes other regions than the query's: drop the cells that it rules out.
        IF best.reach >= unbounded AND scope.slot IS NOT NULL AND pool IS NULL
            AND coalesce(cardinality(best.keys), 0) < q.k / 2.0
        THEN
            pool := casestore_internal.strip_keys(q.case_set, scope);
            all_gaps := casestore_internal.gaps_of_cells_with(q.space, pool, all_gaps);
        END IF;
        -- Until k cases are found, widen the probe; then take all that is in reach in one sweep.
        probed := CASE WHEN best.reach < unbounded THEN cardinality(all_gaps)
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
