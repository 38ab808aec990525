-- Search by shared leaves. A case's leaves are a sparse 0/1 vector, and `leaves` lists the cases
-- in each.

CREATE FUNCTION casestore_internal.leaf_size(space integer, place integer)
RETURNS integer LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT coalesce(sum(l.size), 0) FROM casestore_data.leaves l
        WHERE l.space = leaf_size.space AND l.place = leaf_size.place);
END $$;

CREATE FUNCTION casestore_internal.leaf_keys(space integer, place integer)
RETURNS integer[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT unnest(l.keys) FROM casestore_data.leaves l
        WHERE l.space = leaf_keys.space AND l.place = leaf_keys.place);
END $$;

-- A case that is in c of the query's m smallest leaves is at least (m - c) / trees away. So once
-- the k-th distance is below m / trees, no case outside those leaves can enter.
-- It gives up, with NULL, where the leaves are so large that the cell index or a scan of `budget`
-- cases does better, or where cases that share no leaf are needed.
CREATE FUNCTION casestore_internal.search_leaves(
    q casestore_internal.query, best casestore_internal.ranking, budget integer
) RETURNS casestore_internal.ranking LANGUAGE plpgsql STABLE AS $$
DECLARE
    trees float8 := q.width;
    places integer[];
    entries bigint[];  -- in the smallest leaves up to each
    used integer := 0;
    needed integer;
    keys integer[];
    gaps float8[];
BEGIN
    -- The text form, {place:1,...}/n with places from 1, is the only way into a sparse vector.
    SELECT array_agg(s.place), array_agg(s.running) INTO places, entries FROM (
        SELECT t.place, (sum(t.size) OVER (ORDER BY t.size, t.place))::bigint AS running
        FROM (
            SELECT u.place - 1 AS place, (
                SELECT coalesce(sum(l.size), 0) FROM casestore_data.leaves l
                WHERE l.space = q.space AND l.place = u.place - 1) AS size
            FROM unnest(replace(split_part(q.sparse::text, '/', 1), ':1', '')::integer[]) u(place)
            OFFSET 0
        ) t
    ) s;

    LOOP
        needed := CASE WHEN best.bound = 'Infinity' THEN used + 1
            ELSE floor(best.bound * trees + 1e-3) + 1 END;
        EXIT WHEN needed <= used;
        -- The cell index is cheap while few trees may disagree, and useless once many may.
        IF needed > q.width
            OR entries[needed] > least(8, 25 * (needed / trees) ^ 2) * budget + 200 * q.first_slice
        THEN
            RETURN NULL;
        END IF;
        -- Counting an entry is far cheaper than looking up a case, so read past what is needed.
        used := width_bucket(
            greatest(entries[needed] * CASE WHEN best.bound = 'Infinity' THEN 2 ELSE 1.5 END,
                40 * q.first_slice)::bigint, entries);
        SELECT array_agg(c.key), array_agg(sqrt((used - c.shared)::float8)) INTO keys, gaps FROM (
            SELECT e.key, count(*) AS shared FROM (
                SELECT unnest(l.keys) AS key FROM casestore_data.leaves l
                WHERE l.space = q.space AND l.place = ANY (places[: used])
            ) e
            GROUP BY e.key HAVING used - count(*) <= best.reach ^ 2 ORDER BY 2 DESC
        ) c;
        best := casestore_internal.rank_candidates(q, best, keys, gaps);
    END LOOP;
    RETURN best;
END $$;
