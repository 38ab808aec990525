-- What a role may know about case sets, their columns and their spaces.

CREATE OR REPLACE FUNCTION casestore.version(
    OUT revision text, OUT package_version text, OUT sql_digest text, OUT is_owner boolean
) LANGUAGE sql STABLE @definer@ AS $$
    SELECT v.version_num, s.package_version, s.sql_digest, casestore_internal.is_owner()
    FROM casestore_data.alembic_version v, casestore_data.settings s
$$;

-- The case sets that the role may read or load. `shown` are the columns whose names it may see.
CREATE FUNCTION casestore_internal.known_case_sets() RETURNS TABLE (
    source casestore_data.case_sets, policy casestore_data.policies, loads boolean,
    shown int4multirange
) LANGUAGE sql STABLE AS $$
    SELECT s, p.policy, p.loads, CASE WHEN p.loads THEN '{[0,)}' ELSE (p.policy).columns END
    FROM casestore_data.case_sets s, LATERAL (
        SELECT casestore_internal.policy_for(s) AS policy,
            casestore_internal.has_duty('loader', s.id) AS loads OFFSET 0) p
    WHERE p.loads OR (p.policy).case_set IS NOT NULL
$$;

CREATE OR REPLACE FUNCTION casestore.list_case_sets() RETURNS TABLE (
    name text, task text, label text, cases integer, features integer, version integer,
    access text, max_k integer, cases_per_day bigint, budget_left numeric
) LANGUAGE sql STABLE @definer@ AS $$
    SELECT (k.source).name, (k.source).task,
        (casestore_internal.column_with_role((k.source).id, 'label')).name,
        CASE WHEN (k.policy).case_set IS NULL OR (k.policy).budget IS NOT NULL THEN NULL
            WHEN (k.policy).row_filter = '{}' THEN (k.source).size
            ELSE (SELECT max(s.size) FROM casestore_data.spaces s
                WHERE casestore_internal.may_search(k.policy, s)) END,
        (SELECT count(*)::integer FROM casestore_data.columns c
            WHERE c.case_set = (k.source).id AND c.role = 'feature' AND c.ordinal <@ k.shown),
        CASE WHEN casestore_internal.is_owner() THEN (k.source).version END,
        CASE WHEN casestore_internal.is_owner() THEN 'owner' ELSE concat_ws(', ',
            CASE WHEN (k.policy).budget IS NOT NULL THEN 'aggregate'
                WHEN (k.policy).case_set IS NOT NULL THEN 'reader' END,
            CASE WHEN k.loads THEN 'loader' END) END,
        CASE WHEN (k.policy).role IS NOT NULL THEN (k.policy).max_k END,
        (k.policy).cases_per_day,
        (k.policy).budget - coalesce((SELECT b.spent FROM casestore_data.spent_budgets b
            WHERE b.case_set = (k.source).id AND b.role = (k.policy).role), 0)
    FROM casestore_internal.known_case_sets() k ORDER BY 1
$$;

CREATE OR REPLACE VIEW casestore.case_sets WITH (security_barrier) AS
    SELECT * FROM casestore.list_case_sets();

CREATE FUNCTION casestore_internal.is_pseudonym(
    policy casestore_data.policies, col casestore_data.columns
) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT CASE col.role WHEN 'id' THEN policy.pseudonymous_ids
        WHEN 'metadata' THEN policy.metadata_mask[col.text_slot] = 2 END IS TRUE
$$;

CREATE OR REPLACE FUNCTION casestore.list_columns() RETURNS TABLE (
    case_set text, name text, role text, type text, categorical boolean, weight float8
) LANGUAGE sql STABLE @definer@ AS $$
    SELECT (k.source).name, c.name, c.role,
        CASE WHEN casestore_internal.is_pseudonym(k.policy, c) THEN 'pseudonym' ELSE c.type END,
        c.categorical, CASE WHEN c.role = 'feature' THEN (c.details -> 'weight')::float8 END
    FROM casestore_internal.known_case_sets() k
        JOIN casestore_data.columns c ON c.case_set = (k.source).id AND c.ordinal <@ k.shown
    ORDER BY 1, c.ordinal
$$;

CREATE OR REPLACE VIEW casestore.features WITH (security_barrier) AS
    SELECT * FROM casestore.list_columns();

CREATE OR REPLACE FUNCTION casestore.list_spaces() RETURNS TABLE (
    case_set text, name text, strategy text, metric text, is_default boolean, inputs text[],
    takes_new_rows boolean, cases integer, missing_cases integer, hnsw_recall float8,
    fingerprint text, row_filter jsonb
) LANGUAGE sql STABLE @definer@ AS $$
    SELECT (k.source).name, s.name, s.strategy, s.metric,
        s.fingerprint = (k.policy).default_fingerprint AND s.row_filter = (k.policy).row_filter,
        ARRAY(SELECT c.name FROM casestore_data.columns c
            WHERE c.case_set = s.case_set AND c.ordinal <@ s.inputs ORDER BY c.ordinal),
        s.encodes_features OR s.embedding IS NOT NULL, s.size,
        cardinality(casestore_internal.uncovered_keys(s, (k.source).last_key)),
        s.hnsw_recall, s.fingerprint,
        CASE WHEN casestore_internal.is_owner() THEN nullif(s.row_filter, '{}') END
    FROM casestore_internal.known_case_sets() k
        JOIN casestore_data.spaces s ON s.case_set = (k.source).id
    WHERE casestore_internal.is_owner() OR casestore_internal.may_search(k.policy, s)
    ORDER BY 1, s.id
$$;

CREATE OR REPLACE VIEW casestore.spaces WITH (security_barrier) AS
    SELECT * FROM casestore.list_spaces();

-- Granted to nobody: hashes and versions would tell a reader when hidden values change.
CREATE OR REPLACE VIEW casestore.loads AS
    SELECT s.name AS case_set, l.id AS load, l.version, l.source, l.content_hash, l.loaded_at,
        l.login, l.added, l.updated, l.unchanged, l.skipped
    FROM casestore_data.loads l JOIN casestore_data.case_sets s ON s.id = l.case_set;

-- The schema that the Python client works with, as a reader or as a loader.
CREATE OR REPLACE FUNCTION casestore.describe(case_set text, for_loading boolean)
RETURNS json LANGUAGE plpgsql STABLE @definer@ AS $$
DECLARE
    source casestore_data.case_sets := casestore_internal.case_set_named(case_set);
    policy casestore_data.policies;
    shows_levels boolean;
BEGIN
    IF NOT for_loading THEN
        policy := casestore_internal.require_policy(source, case_set);
        shows_levels := policy.row_filter = '{}' AND policy.budget IS NULL;
    ELSIF source.id IS NOT NULL AND casestore_internal.has_duty('loader', source.id) THEN
        policy := casestore_internal.full_policy(source);
        shows_levels := casestore_internal.is_owner();
    ELSE
        PERFORM casestore_internal.refuse_case_set(case_set);
    END IF;
    RETURN json_build_object(
        'id', source.id, 'column_list', policy.column_list, 'task', source.task,
        'details', source.details, 'masked', policy.role IS NOT NULL,
        'pseudonymous_ids', policy.pseudonymous_ids,
        'columns', (
            SELECT json_agg(CASE WHEN casestore_internal.is_pseudonym(policy, c)
                THEN jsonb_build_object('name', c.name, 'role', c.role, 'type', 'text')
                ELSE c.details || jsonb_build_object(
                    'name', c.name, 'role', c.role, 'type', c.type, 'categorical', c.categorical,
                    'timezone', c.timezone, 'levels', CASE WHEN shows_levels THEN c.levels END)
                END ORDER BY c.ordinal)
            FROM casestore_data.columns c
            WHERE c.case_set = source.id AND c.ordinal <@ policy.columns));
END $$;

CREATE FUNCTION casestore_internal.space_as_json(space casestore_data.spaces)
RETURNS json LANGUAGE sql STABLE AS $$
    SELECT json_build_object(
        'id', space.id, 'name', space.name, 'revision', space.revision, 'metric', space.metric,
        'width', space.width, 'size', space.size, 'far_distance', space.far_distance,
        'hnsw_recall', space.hnsw_recall,
        'is_behind', casestore_internal.is_owner() AND space.covered_through < (
            SELECT s.last_key FROM casestore_data.case_sets s WHERE s.id = space.case_set),
        'parameters', (
            SELECT p.parameters FROM casestore_data.space_parameters p WHERE p.space = space.id),
        'features', (
            SELECT json_agg(json_build_object(
                'name', c.name, 'centre', f.centre, 'scale', f.scale, 'weight', f.weight,
                'low', f.low, 'high', f.high, 'place', f.place, 'spare_place', f.spare_place,
                'categories', CASE WHEN f.place IS NULL THEN (
                    SELECT json_agg(json_build_array(
                        CASE WHEN k.token <> '' THEN substr(k.token, 2) END, k.place))
                    FROM casestore_data.categories k
                    WHERE k.space = space.id AND k.ordinal = f.ordinal) END) ORDER BY f.ordinal)
            FROM casestore_data.space_features f, LATERAL (
                SELECT c.name FROM casestore_data.columns c
                WHERE c.case_set = space.case_set AND c.ordinal = f.ordinal OFFSET 0) c
            WHERE f.space = space.id),
        'classes', (
            SELECT json_object_agg(c.label, c.size) FROM casestore_data.classes c
            WHERE c.space = space.id),
        'class_far_distances', (
            SELECT json_object_agg(c.label, c.far_distance) FROM casestore_data.classes c
            WHERE c.space = space.id AND c.far_distance > space.far_distance),
        'calibrations', (
            SELECT json_object_agg(c.signature, c.calibration) FROM casestore_data.calibrations c
            WHERE c.space = space.id))
$$;

-- All that a client needs to place a query; NULL unless the role may search such a space.
CREATE OR REPLACE FUNCTION casestore.open_space(case_set text, fingerprint text)
RETURNS json LANGUAGE plpgsql STABLE @definer@ AS $$
DECLARE
    source casestore_data.case_sets := casestore_internal.case_set_named(case_set);
    policy casestore_data.policies := casestore_internal.require_policy(source, case_set);
BEGIN
    PERFORM casestore_internal.refuse_aggregate_only() WHERE policy.budget IS NOT NULL;
    RETURN (SELECT casestore_internal.space_as_json(s) FROM casestore_data.spaces s
        WHERE s.case_set = source.id AND s.fingerprint = open_space.fingerprint
            AND casestore_internal.may_search(policy, s));
END $$;
