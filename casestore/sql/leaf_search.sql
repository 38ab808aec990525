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
-- It gives up, with NULL, where cases that share no leaf are needed, or where the leaves are so
-- large that a scan of `budget` cases does better; unless it is the `last_resort`, already where
-- the cell index is likely to.
CREATE FUNCTION casestore_internal.search_leaves(
    q casestore_internal.query, best casestore_internal.ranking, budget integer, last_resort boolean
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
        needed := CASE WHEN best.bound = 'Infinity' THEN greatest(least(6, q.width), used + 1)
            ELSE floor(best.bound * trees + 1e-3) + 1 END;
        EXIT WHEN needed <= used;
        -- The cell index is cheap while few trees may disagree, and useless once many may.
        IF needed > q.width OR entries[needed] > 200 * q.first_slice + budget * (CASE
            WHEN last_resort THEN 8 WHEN best.bound = 'Infinity' THEN 0
            ELSE least(8, 25 * (needed / trees) ^ 2) END)
        THEN
            RETURN NULL;
        END IF;
        -- Counting an entry is far cheaper than looking up a case, so read past what is needed.
        used := width_bucket(
            greatest(entries[needed] * 1.5, 150 * q.first_slice)::bigint, entries);
        SELECT array_agg(c.key), array_agg(sqrt((used - c.shared)::float8)) INTO keys, gaps FROM (
            SELECT e.key, count(*) AS shared FROM (
                SELECT unnest(l.keys) AS key
                FROM (SELECT unnest(places[: used]) AS place) u, LATERAL (
                    SELECT l.keys FROM casestore_data.leaves l
                    WHERE l.space = q.space AND l.place = u.place OFFSET 0) l
            ) e
            GROUP BY e.key HAVING used - count(*) <= best.reach ^ 2 ORDER BY 2 DESC
        ) c;
        best := casestore_internal.rank_candidates(q, best, keys, gaps);
    END LOOP;
    RETURN best;
END $$;
