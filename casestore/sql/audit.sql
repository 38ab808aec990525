-- Reading and sealing the audit. It names cases by key alone, so an auditor sees no case data.

CREATE FUNCTION casestore_internal.require_auditor() RETURNS void LANGUAGE sql STABLE AS $$
    SELECT casestore_internal.refuse('insufficient_privilege',
        'Only the owner and auditors may read the audit.',
        'The owner can run `casestore grant ROLE --as auditor`.')
    WHERE NOT casestore_internal.has_duty('auditor', 0)
$$;

CREATE FUNCTION casestore_internal.discloses(action text) RETURNS boolean LANGUAGE sql IMMUTABLE
AS $$ SELECT action IN ('explain', 'browse', 'read saved') $$;

-- The newest `max_entries` that match, oldest first; `after_id` pages from the oldest instead.
CREATE OR REPLACE FUNCTION casestore.audit_entries(
    for_case_set text DEFAULT NULL, for_login text DEFAULT NULL, for_action text DEFAULT NULL,
    since timestamptz DEFAULT NULL, max_entries bigint DEFAULT NULL, after_id bigint DEFAULT NULL
) RETURNS TABLE (
    id bigint, at timestamptz, login text, acting_role text, action text, case_set text,
    space text, case_keys integer[], columns text[], details jsonb, claims jsonb
) LANGUAGE plpgsql STABLE @definer@ AS $$
BEGIN
    PERFORM casestore_internal.require_auditor();
    RETURN QUERY EXECUTE format('
        SELECT a.id, a.at, a.login, a.acting_role, a.action, a.case_set, a.space, a.case_keys,
            l.names, a.details, a.claims
        FROM (
            SELECT * FROM casestore_data.audit a
            WHERE ($1 IS NULL OR a.case_set = $1) AND ($2 IS NULL OR a.login = $2)
                AND ($3 IS NULL OR a.action = $3) AND ($4 IS NULL OR a.at >= $4)
                AND ($6 IS NULL OR a.id > $6)
            ORDER BY a.id %s LIMIT $5
        ) a LEFT JOIN casestore_data.column_lists l ON l.id = a.column_list ORDER BY a.id',
        CASE WHEN after_id IS NULL AND max_entries IS NOT NULL THEN 'DESC' END)
    USING for_case_set, for_login, for_action, since, max_entries, after_id;
END $$;

CREATE OR REPLACE VIEW casestore.audit_log WITH (security_barrier) AS
    SELECT * FROM casestore.audit_entries();

-- Every disclosure of any revision of a case. An erased case can no longer be looked up by id.
CREATE OR REPLACE FUNCTION casestore.disclosures_of(case_set text, case_id jsonb) RETURNS TABLE (
    id bigint, at timestamptz, login text, acting_role text, action text, columns text[],
    claims jsonb
) LANGUAGE plpgsql STABLE @definer@ AS $$
DECLARE
    source casestore_data.case_sets := casestore_internal.case_set_named(case_set);
    keys integer[];
BEGIN
    PERFORM casestore_internal.require_auditor();
    PERFORM casestore_internal.refuse_case_set(case_set) WHERE source.id IS NULL;
    keys := casestore_internal.revision_keys(source, jsonb_build_array(case_id));
    RETURN QUERY SELECT a.id, a.at, a.login, a.acting_role, a.action, l.names, a.claims
    FROM casestore_data.audit a JOIN casestore_data.column_lists l ON l.id = a.column_list
    WHERE a.case_set_id = source.id AND a.case_keys && keys
        AND casestore_internal.discloses(a.action)
    ORDER BY a.id;
END $$;

-- Runs as its caller: to_jsonb may call a cast that the caller wrote.
CREATE OR REPLACE FUNCTION casestore.who_saw(case_set text, case_id anycompatible) RETURNS TABLE (
    id bigint, at timestamptz, login text, acting_role text, action text, columns text[],
    claims jsonb
) LANGUAGE sql STABLE AS $$
    SELECT * FROM casestore.disclosures_of(case_set, pg_catalog.to_jsonb(case_id))
$$;

-- Ids are case data, so only the owner gets them.
CREATE OR REPLACE FUNCTION casestore.seen_by(login text) RETURNS TABLE (
    case_set text, case_key integer, case_id text, times bigint,
    first_seen timestamptz, last_seen timestamptz
) LANGUAGE sql STABLE @definer@ AS $$
    SELECT casestore_internal.require_auditor();
    SELECT s.case_set, s.key, (
            SELECT coalesce(c.id, c.position::text) FROM casestore_data.cases c
            WHERE c.case_set = s.case_set_id AND c.key = s.key AND casestore_internal.is_owner()),
        s.times, s.first_seen, s.last_seen
    FROM (
        SELECT a.case_set_id, a.case_set, k.key, count(*) AS times,
            min(a.at) AS first_seen, max(a.at) AS last_seen
        FROM casestore_data.audit a, unnest(a.case_keys) k(key)
        WHERE a.login = $1 AND casestore_internal.discloses(a.action) GROUP BY 1, 2, 3
    ) s ORDER BY 1, 2
$$;

-- The client computes the hashes, so that a tampered server cannot vouch for itself.

CREATE OR REPLACE FUNCTION casestore.list_seals()
RETURNS TABLE (id integer, sealed_at timestamptz, audit_ids int8multirange, hash bytea)
LANGUAGE sql STABLE @definer@ AS $$
    SELECT casestore_internal.require_auditor();
    SELECT s.id, s.sealed_at, s.audit_ids, s.hash FROM casestore_data.seals s ORDER BY s.id
$$;

-- Ids commit out of order, so a seal covers exactly those that were there. A later seal
-- takes the rest.
CREATE OR REPLACE FUNCTION casestore.unsealed_ids() RETURNS int8multirange
LANGUAGE sql STABLE @definer@ AS $$
    SELECT casestore_internal.require_auditor();
    SELECT coalesce(range_agg(int8range(r.first, r.last, '[]')), '{}') FROM (
        SELECT min(a.id) AS first, max(a.id) AS last FROM (
            SELECT a.id, a.id - row_number() OVER (ORDER BY a.id) AS run
            FROM unnest(int8multirange(int8range(0, 9223372036854775807))
                    - (SELECT coalesce(range_agg(s.audit_ids), '{}') FROM casestore_data.seals s)
                ) gap(ids)
                JOIN casestore_data.audit a ON a.id >= lower(gap.ids) AND a.id < upper(gap.ids)
        ) a GROUP BY a.run
    ) r
$$;

CREATE OR REPLACE FUNCTION casestore.sealable_entries(ids int8multirange) RETURNS TABLE (
    id bigint, at timestamptz, login text, acting_role text, action text, case_set text,
    case_set_id integer, space text, case_keys integer[], columns bytea, details text, claims text
) LANGUAGE sql STABLE @definer@ AS $$
    SELECT casestore_internal.require_auditor();
    WITH lists AS MATERIALIZED (
        SELECT l.id, sha256(array_send(l.names)) AS digest FROM casestore_data.column_lists l)
    SELECT a.id, a.at, a.login, a.acting_role, a.action, a.case_set, a.case_set_id, a.space,
        a.case_keys, l.digest, a.details::text, a.claims::text
    FROM unnest(ids) run(ids)
        JOIN casestore_data.audit a ON a.id >= lower(run.ids) AND a.id < upper(run.ids)
        LEFT JOIN lists l ON l.id = a.column_list
    ORDER BY a.id
$$;

-- Adds a seal, unless another was added after the one that it follows.
CREATE OR REPLACE FUNCTION casestore.add_seal(follows bytea, ids int8multirange, hash bytea)
RETURNS boolean LANGUAGE sql @definer@ AS $$
    SELECT casestore_internal.require_auditor();
    SELECT pg_advisory_xact_lock(hashtext('casestore seals'));
    INSERT INTO casestore_data.seals (audit_ids, hash) SELECT $2, $3
    WHERE follows = coalesce(
        (SELECT s.hash FROM casestore_data.seals s ORDER BY s.id DESC LIMIT 1), '')
    RETURNING true
$$;
