-- Granting and revoking. privileges.sql turns the outcome into Postgres privileges.

CREATE FUNCTION casestore_internal.role_named(name text)
RETURNS regrole LANGUAGE plpgsql STABLE AS $$
DECLARE
    role oid := (SELECT r.oid FROM pg_roles r WHERE r.rolname::text = name);
BEGIN
    IF role IS NULL THEN
        PERFORM casestore_internal.refuse('no_data_found',
            format('There is no database role %L.', name),
            format('Create it first, for example: CREATE ROLE %I LOGIN;', name));
    END IF;
    RETURN role;
END $$;

CREATE FUNCTION casestore_internal.grantee_named(name text)
RETURNS regrole LANGUAGE plpgsql STABLE AS $$
DECLARE
    role regrole := casestore_internal.role_named(name);
    bypass regrole := (
        SELECT u.bypass FROM unnest(casestore_internal.owner() || '{pg_read_all_data,
            pg_read_server_files, pg_execute_server_program}'::regrole[]) u(bypass)
        WHERE pg_has_role(role::oid, u.bypass::oid, 'MEMBER') LIMIT 1);
BEGIN
    IF bypass IS NOT NULL THEN
        PERFORM casestore_internal.refuse('invalid_parameter_value',
            format('The role %L has the rights of %s, so no policy binds it.', name, bypass),
            'Grant to a role that is neither a superuser nor a member of that role.');
    END IF;
    RETURN role;
END $$;

-- Spaces that exist only for policies go with the last policy that uses them.
CREATE FUNCTION casestore_internal.drop_orphaned_spaces(case_set_id integer, former_default text)
RETURNS void LANGUAGE sql AS $$
    SELECT casestore_internal.drop_space(s.id)
    FROM casestore_data.spaces s JOIN casestore_data.case_sets source ON source.id = s.case_set
    WHERE s.case_set = case_set_id AND NOT EXISTS (
            SELECT FROM casestore_data.policies p
            WHERE p.case_set = s.case_set AND p.row_filter = s.row_filter
                AND (s.row_filter <> '{}' OR p.default_fingerprint = s.fingerprint))
        AND (s.row_filter <> '{}' OR (s.fingerprint = former_default
            AND s.fingerprint IS DISTINCT FROM source.default_fingerprint))
$$;

CREATE FUNCTION casestore_internal.set_policy(case_set_name text, role_name text, terms jsonb)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    target casestore_data.case_sets := casestore_internal.lock_for_change(case_set_name);
    policy casestore_data.policies
        := jsonb_populate_record(NULL::casestore_data.policies, terms - 'columns');
    former_default text;
BEGIN
    policy.case_set := target.id;
    policy.role := casestore_internal.grantee_named(role_name);
    SELECT range_agg(int4range(c.ordinal, c.ordinal + 1)) FILTER (WHERE c.shown),
        array_agg(c.shown ORDER BY c.ordinal) FILTER (WHERE c.number_slot IS NOT NULL),
        array_agg(c.shown ORDER BY c.ordinal)
            FILTER (WHERE c.role = 'feature' AND c.text_slot IS NOT NULL),
        coalesce(array_agg(CASE WHEN terms -> 'pseudonyms' ? c.name THEN 2 ELSE c.shown::integer END
            ORDER BY c.ordinal) FILTER (WHERE c.role = 'metadata'), '{}')
    INTO policy.columns, policy.number_mask, policy.text_mask, policy.metadata_mask
    FROM (
        SELECT c.*, c.role IN ('label', 'id') OR terms -> 'columns' ? c.name AS shown
        FROM casestore_data.columns c WHERE c.case_set = target.id
    ) c;
    -- Features are fixed at the first load, so a mask that hides none of them can go.
    IF true = ALL (policy.number_mask) THEN
        policy.number_mask := NULL;
    END IF;
    IF true = ALL (policy.text_mask) THEN
        policy.text_mask := NULL;
    END IF;
    policy.column_list := casestore_internal.new_column_list(
        target.id, CASE WHEN policy.budget IS NULL THEN policy.columns ELSE '{}' END);

    DELETE FROM casestore_data.policies p WHERE p.case_set = target.id AND p.role = policy.role
    RETURNING p.default_fingerprint INTO former_default;
    INSERT INTO casestore_data.policies SELECT (policy).*;
    PERFORM casestore_internal.drop_orphaned_spaces(target.id, former_default);
    -- A row filter's values can be a case's, and nothing is ever erased from the audit.
    PERFORM casestore_internal.record_action('grant', target, NULL, NULL,
        terms - 'default_fingerprint' || jsonb_build_object(
            'role', role_name, 'row_filter', ARRAY(SELECT jsonb_object_keys(policy.row_filter))));
    PERFORM casestore_internal.apply_privileges(NULL);
END $$;

-- A loader's duty is to one case set; an auditor's, with NULL for its name, to the store.
CREATE FUNCTION casestore_internal.add_duty(case_set_name text, role_name text, duty text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    target casestore_data.case_sets;
BEGIN
    IF duty = 'loader' THEN
        target := casestore_internal.lock_for_change(case_set_name);
    END IF;
    INSERT INTO casestore_data.duties
    VALUES (casestore_internal.grantee_named(role_name), duty, coalesce(target.id, 0))
    ON CONFLICT DO NOTHING;
    PERFORM casestore_internal.record_action(
        'grant', target, NULL, NULL, jsonb_build_object('role', role_name, 'duty', duty));
    PERFORM casestore_internal.apply_privileges(NULL);
END $$;

-- Takes away what a role was granted on one case set, or with NULL everywhere.
CREATE FUNCTION casestore_internal.revoke(case_set_name text, role_name text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    grantee regrole := casestore_internal.role_named(role_name);
    target casestore_data.case_sets;
    former record;
    revoked boolean;
BEGIN
    IF case_set_name IS NOT NULL THEN
        target := casestore_internal.lock_for_change(case_set_name);
    ELSE
        PERFORM FROM casestore_data.case_sets s
        WHERE s.id IN (SELECT p.case_set FROM casestore_data.policies p WHERE p.role = grantee)
        ORDER BY s.id FOR NO KEY UPDATE;
    END IF;
    DELETE FROM casestore_data.duties d
    WHERE d.role = grantee AND d.case_set = coalesce(target.id, d.case_set);
    revoked := FOUND;
    FOR former IN DELETE FROM casestore_data.policies p
        WHERE p.role = grantee AND p.case_set = coalesce(target.id, p.case_set) RETURNING p.*
    LOOP
        PERFORM casestore_internal.drop_orphaned_spaces(
            former.case_set, former.default_fingerprint);
        revoked := true;
    END LOOP;
    IF NOT revoked THEN
        PERFORM casestore_internal.refuse('no_data_found',
            format('The role %L has no grant of its own to revoke here.', role_name),
            'If it has access through a group, take it out of that group. See `casestore grants`.');
    END IF;
    PERFORM casestore_internal.record_action(
        'revoke', target, NULL, NULL, jsonb_build_object('role', role_name));
    PERFORM casestore_internal.apply_privileges(NULL);
END $$;

-- A dump would hold a dropped role's bare number, which on another server is someone else's.
CREATE FUNCTION casestore_internal.forget_dropped_roles() RETURNS void LANGUAGE sql AS $$
    DELETE FROM casestore_data.policies WHERE role::oid NOT IN (SELECT oid FROM pg_roles);
    DELETE FROM casestore_data.duties WHERE role::oid NOT IN (SELECT oid FROM pg_roles);
    DELETE FROM casestore_data.spent_budgets WHERE role::oid NOT IN (SELECT oid FROM pg_roles);
    UPDATE casestore_data.saved_explanations SET policy_role = NULL
    WHERE policy_role::oid NOT IN (SELECT oid FROM pg_roles);
$$;

-- Granted to nobody.
CREATE OR REPLACE VIEW casestore.grants AS
    SELECT r.rolname::text AS role, s.name AS case_set,
        CASE WHEN p.budget IS NULL THEN 'reader' ELSE 'aggregate' END AS access,
        ARRAY(SELECT c.name FROM casestore_data.columns c
            WHERE c.case_set = s.id AND c.ordinal <@ p.columns ORDER BY c.ordinal) AS columns,
        ARRAY(SELECT c.name FROM casestore_data.columns c
            WHERE c.case_set = s.id AND c.role = 'metadata' AND p.metadata_mask[c.text_slot] = 2
            ORDER BY c.ordinal) AS pseudonyms,
        p.pseudonymous_ids, nullif(p.row_filter, '{}') AS row_filter, p.max_k, p.cases_per_day,
        p.epsilon, p.budget, b.spent
    FROM casestore_data.policies p JOIN casestore_data.case_sets s ON s.id = p.case_set
        JOIN pg_catalog.pg_roles r ON r.oid = p.role
        LEFT JOIN casestore_data.spent_budgets b ON (b.case_set, b.role) = (p.case_set, p.role)
    UNION ALL
    SELECT r.rolname::text, s.name, d.duty, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
    FROM casestore_data.duties d JOIN pg_catalog.pg_roles r ON r.oid = d.role
        LEFT JOIN casestore_data.case_sets s ON s.id = d.case_set;
