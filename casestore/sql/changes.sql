-- Loading and deleting cases. Each function leaves the case set consistent by itself, since a
-- loader may call any of them and commit.

CREATE FUNCTION casestore_internal.record_action(
    action text, case_set casestore_data.case_sets, space text, keys integer[], details jsonb
) RETURNS void LANGUAGE sql AS $$
    INSERT INTO casestore_data.audit
        (login, acting_role, action, case_set, case_set_id, space, case_keys, details)
    VALUES (session_user, casestore_internal.acting_role(), $1, ($2).name, ($2).id, $3, $4, $5)
$$;

CREATE FUNCTION casestore_internal.new_column_list(case_set integer, shown int4multirange)
RETURNS integer LANGUAGE sql AS $$
    INSERT INTO casestore_data.column_lists (names)
    VALUES (ARRAY(SELECT c.name FROM casestore_data.columns c
        WHERE c.case_set = $1 AND c.ordinal <@ shown ORDER BY c.ordinal))
    RETURNING id
$$;

CREATE FUNCTION casestore_internal.add_columns(case_set integer, additions jsonb)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO casestore_data.columns (case_set, ordinal, name, role, type, categorical,
        timezone, levels, number_slot, text_slot, details)
    SELECT $1, stored.columns + n.ordinality - 1, n.name, n.role, n.type, n.categorical,
        n.timezone, n.levels,
        CASE WHEN n.has_number THEN count(*) FILTER (WHERE n.has_number) OVER upto END,
        CASE WHEN n.role = 'metadata'
                THEN stored.metadata + count(*) FILTER (WHERE n.role = 'metadata') OVER upto
            WHEN n.has_text THEN count(*) FILTER (WHERE n.has_text) OVER upto END,
        n.details
    FROM ROWS FROM (jsonb_to_recordset(additions) AS (name text, role text, type text,
            categorical boolean, timezone text, levels text[], has_number boolean,
            has_text boolean, details jsonb)) WITH ORDINALITY n,
        (SELECT count(*) AS columns, count(*) FILTER (WHERE c.role = 'metadata') AS metadata
            FROM casestore_data.columns c WHERE c.case_set = $1) stored
    WINDOW upto AS (ORDER BY n.ordinality);

    SELECT casestore_internal.refuse('program_limit_exceeded',
        'A case set has at most @MAX_METADATA_COLUMNS@ metadata columns.', 'Nest some in one.')
    FROM casestore_data.columns c WHERE c.case_set = $1 AND c.role = 'metadata'
    HAVING count(*) > @MAX_METADATA_COLUMNS@;
    SELECT casestore_internal.refuse('invalid_parameter_value',
        format('The case set already has a column %L.', c.name), 'Choose another name.')
    FROM casestore_data.columns c WHERE c.case_set = $1 GROUP BY c.name HAVING count(*) > 1;

    UPDATE casestore_data.case_sets s
    SET column_list = casestore_internal.new_column_list($1, '{[0,)}') WHERE s.id = $1;
    SELECT casestore_internal.define_case_view($1);
$$;

-- Locks the case set for a load in this transaction, and returns the load's number.
CREATE OR REPLACE FUNCTION casestore.begin_load(case_set text, source text)
RETURNS integer LANGUAGE sql @definer@ AS $$
    INSERT INTO casestore_data.loads (case_set, version, source, first_key)
    SELECT s.id, s.version + 1, left(source, 1000), s.last_key + 1
    FROM casestore_internal.lock_for_change($1) s
    RETURNING id
$$;

CREATE FUNCTION casestore_internal.open_load(load_id integer)
RETURNS casestore_data.loads LANGUAGE plpgsql AS $$
DECLARE
    load casestore_data.loads;
BEGIN
    SELECT * INTO load FROM casestore_data.loads l
    WHERE l.id = load_id AND l.xid = pg_current_xact_id() AND l.loaded_at = now();
    IF NOT FOUND THEN
        PERFORM casestore_internal.refuse('insufficient_privilege',
            'This transaction has not begun that load.', 'Call casestore.begin_load first.');
    END IF;
    RETURN load;
END $$;

CREATE OR REPLACE FUNCTION casestore.add_metadata_columns(load_id integer, additions jsonb)
RETURNS void LANGUAGE sql @definer@ AS $$
    -- Only these fields pass, so that a loader cannot make the schema unreadable.
    SELECT casestore_internal.add_columns((casestore_internal.open_load(load_id)).case_set, (
        SELECT jsonb_agg(jsonb_build_object(
            'name', n.name, 'role', 'metadata', 'categorical', false, 'timezone', n.timezone,
            'type', CASE WHEN n.type IN ('boolean', 'integer', 'float', 'decimal', 'date',
                'datetime', 'duration', 'time', 'uuid', 'bytes', 'json')
                THEN n.type ELSE 'text' END,
            'details', jsonb_build_object('dtype', coalesce(n.details ->> 'dtype', 'object'))))
        FROM jsonb_to_recordset(additions) n(name text, type text, timezone text, details jsonb)))
$$;

CREATE FUNCTION casestore_internal.retire(case_set integer, gone integer[], version integer)
RETURNS void LANGUAGE sql AS $$
    UPDATE casestore_data.cases c SET retired_in = $3
    WHERE c.case_set = $1 AND c.key = ANY ((SELECT gone)::integer[]);
    UPDATE casestore_data.case_sets s SET size = s.size - cardinality(gone), version = $3
    WHERE s.id = $1;
    SELECT casestore_internal.remove_points(s.id, gone)
    FROM casestore_data.spaces s WHERE s.case_set = $1;
$$;

-- Accounts for rows just written to cases, with the next keys.
CREATE FUNCTION casestore_internal.count_new_cases(
    load casestore_data.loads, added integer, updated integer
) RETURNS void LANGUAGE plpgsql @searching@ AS $$
DECLARE
    target casestore_data.case_sets;
    first_key integer;
BEGIN
    UPDATE casestore_data.case_sets s
    SET last_key = s.last_key + added + updated, size = s.size + added + updated,
        next_position = s.next_position + added, version = load.version
    WHERE s.id = load.case_set RETURNING * INTO target;
    UPDATE casestore_data.loads l
    SET added = l.added + count_new_cases.added, updated = l.updated + count_new_cases.updated
    WHERE l.id = load.id;
    first_key := target.last_key - added - updated + 1;
    PERFORM casestore_internal.add_strips(
        target.id, c.text_slot, ARRAY(SELECT generate_series(first_key, target.last_key)))
    FROM casestore_data.columns c WHERE c.case_set = target.id AND c.role = 'metadata'
        AND c.text_slot <= @INDEXED_METADATA_COLUMNS@;
    PERFORM casestore_internal.record_action('load', target, NULL, NULL, jsonb_build_object(
        'load', load.id, 'source', load.source, 'added', added, 'updated', updated,
        'first_key', first_key, 'last_key', target.last_key));
END $$;

CREATE FUNCTION casestore_internal.id_tombstone(secret bytea, id text)
RETURNS bytea LANGUAGE sql STABLE
AS $$ SELECT casestore_internal.keyed_digest(secret, 'i', convert_to(id, 'UTF8')) $$;

-- What an erased case is known by: its id, or without ids its values.
CREATE FUNCTION casestore_internal.tombstone(secret bytea, c casestore_data.cases)
RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT coalesce(casestore_internal.id_tombstone(secret, c.id),
        casestore_internal.keyed_digest(secret, 'v',
            array_send(c.numbers) || array_send(coalesce(c.embeddings, '{}'))
                || array_send(ARRAY[c.label] || c.texts || array_remove(c.metadata, NULL))))
$$;

CREATE FUNCTION casestore_internal.check_rows(
    target casestore_data.case_sets, incoming casestore_data.cases[]
) RETURNS void LANGUAGE sql STABLE AS $$
    SELECT casestore_internal.refuse('invalid_parameter_value',
        'The rows do not fit the case set''s columns, or repeat an id.',
        'Load them with store.load or `casestore load`.')
    FROM unnest(incoming) i, (
        SELECT count(c.number_slot) AS numbers,
            count(c.text_slot) FILTER (WHERE c.role = 'feature') AS texts,
            count(*) FILTER (WHERE c.role = 'metadata') AS metadata
        FROM casestore_data.columns c WHERE c.case_set = target.id) shape
    HAVING count(i.id) <> count(DISTINCT i.id) OR bool_or(
        i.label IS NULL OR (i.id IS NOT NULL) <> target.has_ids
        OR cardinality(i.numbers) IS DISTINCT FROM shape.numbers
        OR coalesce(cardinality(i.texts), 0) <> shape.texts
        OR coalesce(cardinality(i.metadata), 0) <> shape.metadata);

    SELECT casestore_internal.refuse('program_limit_exceeded', 'A value is too long.',
        'An id, label or category takes at most @MAX_KEY_BYTES@ bytes, a metadata value '
        '@MAX_CELL_BYTES@, and the metadata of one case @MAX_METADATA_BYTES@.')
    FROM unnest(incoming) i
    WHERE greatest(octet_length(i.id), octet_length(i.label)) > @MAX_KEY_BYTES@
        OR (pg_column_size(i.texts) > @MAX_KEY_BYTES@
            AND (SELECT max(octet_length(t)) FROM unnest(i.texts) t) > @MAX_KEY_BYTES@)
        OR (i.metadata IS NOT NULL AND (SELECT max(octet_length(m)) > @MAX_CELL_BYTES@
            OR sum(octet_length(m)) > @MAX_METADATA_BYTES@ FROM unnest(i.metadata) m))
$$;

-- Adds the rows whose id is new or absent, and replaces the cases whose values differ. In the
-- metadata slots that the rows do not supply, a replaced case keeps its values.
CREATE OR REPLACE FUNCTION casestore.merge_cases(
    load_id integer, incoming casestore_data.cases[], absent_slots integer[] DEFAULT '{}'
) RETURNS void LANGUAGE plpgsql @definer@ @searching@ AS $$
DECLARE
    load casestore_data.loads := casestore_internal.open_load(load_id);
    target casestore_data.case_sets
        := (SELECT s FROM casestore_data.case_sets s WHERE s.id = load.case_set);
    secret bytea := (SELECT casestore_internal.secret()
        FROM casestore_data.tombstones t WHERE t.case_set = target.id LIMIT 1);
    counts record;
BEGIN
    PERFORM casestore_internal.check_rows(target, incoming);
    WITH matched AS (
        SELECT i.n, i.c, old AS old, CASE WHEN old.key IS NULL OR absent_slots = '{}'
            THEN (i.c).metadata ELSE ARRAY(
                SELECT CASE WHEN s = ANY (absent_slots) THEN old.metadata[s]
                    ELSE (i.c).metadata[s] END
                FROM generate_subscripts((i.c).metadata, 1) s) END AS metadata
        FROM (SELECT unnest(incoming) AS c, generate_subscripts(incoming, 1) AS n) i
        LEFT JOIN LATERAL (
            SELECT * FROM casestore_internal.revisions(target.id, true, (i.c).id) r
            WHERE r.retired_in = 0 OFFSET 0) old ON true
        OFFSET 0
    ), judged AS MATERIALIZED (
        SELECT m.n, (m.c).id, (m.c).label, m.metadata, (m.c).texts, (m.c).numbers, (m.c).embeddings,
            (m.old).key AS old_key, (m.old).position AS old_position, CASE
            WHEN secret IS NOT NULL AND EXISTS (
                SELECT FROM casestore_data.tombstones t WHERE t.case_set = target.id
                    AND t.digest = casestore_internal.tombstone(secret, m.c) OFFSET 0)
                THEN 'skipped'
            WHEN (m.old).key IS NULL THEN 'added'
            -- Cases from before a metadata column was added have shorter arrays.
            WHEN ((m.old).label, (m.old).numbers, (m.old).texts, (m.old).embeddings,
                (m.old).metadata || array_fill(NULL::text, ARRAY[
                    coalesce(cardinality(m.metadata), 0)
                    - coalesce(cardinality((m.old).metadata), 0)]))
                IS NOT DISTINCT FROM ((m.c).label, (m.c).numbers, (m.c).texts, (m.c).embeddings,
                    coalesce(m.metadata, '{}')) THEN 'unchanged'
            ELSE 'updated' END AS fate
        FROM matched m
    ), written AS (
        INSERT INTO casestore_data.cases
            (case_set, key, position, id, label, metadata, texts, numbers, embeddings)
        SELECT target.id, target.last_key + row_number() OVER upto,
            coalesce(j.old_position,
                target.next_position - 1 + count(*) FILTER (WHERE j.fate = 'added') OVER upto),
            j.id, j.label, j.metadata, j.texts, j.numbers, j.embeddings
        FROM judged j WHERE j.fate IN ('added', 'updated')
        WINDOW upto AS (ORDER BY j.n ROWS UNBOUNDED PRECEDING)
    )
    SELECT count(*) FILTER (WHERE j.fate = 'added')::integer AS added,
        coalesce(array_agg(j.old_key) FILTER (WHERE j.fate = 'updated'), '{}') AS replaced,
        count(*) FILTER (WHERE j.fate = 'unchanged') AS unchanged,
        count(*) FILTER (WHERE j.fate = 'skipped') AS skipped
    INTO counts FROM judged j;

    UPDATE casestore_data.loads l
    SET unchanged = l.unchanged + counts.unchanged, skipped = l.skipped + counts.skipped
    WHERE l.id = load_id;
    IF counts.replaced <> '{}' THEN
        PERFORM casestore_internal.retire(target.id, counts.replaced, load.version);
        PERFORM casestore_internal.record_action(
            'update', target, NULL, counts.replaced, jsonb_build_object('load', load_id));
    END IF;
    IF counts.added > 0 OR counts.replaced <> '{}' THEN
        PERFORM casestore_internal.count_new_cases(
            load, counts.added, cardinality(counts.replaced));
    END IF;
END $$;

-- `repeated` says that a set without ids still holds cases from this content: the caller should
-- roll back, and the counts are those that then hold.
CREATE OR REPLACE FUNCTION casestore.finish_load(
    load_id integer, content_hash text, encode boolean DEFAULT true,
    OUT added integer, OUT updated integer, OUT unchanged integer, OUT skipped integer,
    OUT repeated boolean
) LANGUAGE plpgsql @definer@ @searching@ AS $$
DECLARE
    load casestore_data.loads := casestore_internal.open_load(load_id);
    target casestore_data.case_sets
        := (SELECT s FROM casestore_data.case_sets s WHERE s.id = load.case_set);
    still_held integer := (
        SELECT count(*) FROM casestore_data.loads l, LATERAL (
            SELECT FROM casestore_data.cases c WHERE c.case_set = l.case_set AND c.retired_in = 0
                AND c.key >= l.first_key AND c.key < l.first_key + l.added OFFSET 0) c
        WHERE NOT target.has_ids AND l.case_set = target.id
            AND l.content_hash = finish_load.content_hash);
BEGIN
    repeated := still_held > 0;
    UPDATE casestore_data.loads l SET content_hash = left(finish_load.content_hash, 200)
    WHERE l.id = load_id
    RETURNING l.added, l.updated, l.unchanged, l.skipped INTO added, updated, unchanged, skipped;
    IF repeated THEN
        unchanged := least(still_held, added);
        added := 0;
    END IF;
    -- The owner's client encodes in NumPy, which is faster.
    PERFORM casestore_internal.encode_new_cases(s.id, target.last_key)
    FROM casestore_data.spaces s
    WHERE s.case_set = target.id AND s.encodes_features AND NOT repeated
        AND (encode OR NOT casestore_internal.is_owner());
END $$;

-- Takes cases out of every search, and returns how many. Saved explanations still show them.
CREATE OR REPLACE FUNCTION casestore.delete_cases(case_set text, ids jsonb)
RETURNS integer LANGUAGE plpgsql @definer@ @searching@ AS $$
DECLARE
    target casestore_data.case_sets := casestore_internal.lock_for_change(case_set);
    policy casestore_data.policies := casestore_internal.full_policy(target);
    gone integer[] := ARRAY(SELECT DISTINCT u.key
        FROM unnest(casestore_internal.live_keys(
            policy, casestore_internal.canonical_ids(policy, ids))) u(key)
        WHERE u.key IS NOT NULL);
BEGIN
    IF gone <> '{}' THEN
        PERFORM casestore_internal.retire(target.id, gone, target.version + 1);
        PERFORM casestore_internal.record_action('delete', target, NULL, gone, NULL);
    END IF;
    RETURN cardinality(gone);
END $$;

CREATE FUNCTION casestore_internal.drop_case_set(name text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    target casestore_data.case_sets := casestore_internal.lock_for_change(name);
BEGIN
    PERFORM casestore_internal.drop_space(s.id)
    FROM casestore_data.spaces s WHERE s.case_set = target.id;
    DELETE FROM casestore_data.cases c WHERE c.case_set = target.id;
    DELETE FROM casestore_data.strips s WHERE s.case_set = target.id;
    DELETE FROM casestore_data.tickets t WHERE t.case_set = target.id;
    DELETE FROM casestore_data.duties d WHERE d.case_set = target.id;
    DELETE FROM casestore_data.case_sets s WHERE s.id = target.id;
    PERFORM casestore_internal.record_action('drop', target, NULL, NULL, NULL);
    EXECUTE format('DROP VIEW IF EXISTS casestore_cases.%I', name);
    PERFORM casestore_internal.apply_privileges(NULL);
END $$;
