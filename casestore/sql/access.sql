-- Who is asking, and what they may do. Only functions of the schema `casestore` are granted to
-- anyone; they run as the owner and start here.

CREATE FUNCTION casestore_internal.refuse(code text, message text, hint text)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION USING ERRCODE = code, MESSAGE = message, HINT = hint;
END $$;

-- current_user would be the function's owner.
CREATE FUNCTION casestore_internal.acting_role() RETURNS name LANGUAGE sql STABLE AS $$
    SELECT coalesce(nullif(current_setting('role'), 'none')::name, session_user)
$$;

CREATE FUNCTION casestore_internal.is_owner() RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT pg_has_role(casestore_internal.acting_role(), current_user, 'USAGE')
$$;

-- A role that has been dropped leaves its number behind, and matches nobody.
CREATE FUNCTION casestore_internal.acts_as(role regrole) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT pg_has_role(casestore_internal.acting_role(), role::oid, 'USAGE') IS TRUE
$$;

CREATE FUNCTION casestore_internal.has_duty(duty text, case_set integer)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT casestore_internal.is_owner() OR EXISTS (
        SELECT FROM casestore_data.duties d
        WHERE d.duty = has_duty.duty AND d.case_set = has_duty.case_set
            AND casestore_internal.acts_as(d.role))
$$;

-- Only the owner learns that a thing does not exist: others cannot tell missing from hidden.
CREATE FUNCTION casestore_internal.refuse_unknown(what text, name text, hint text)
RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN casestore_internal.is_owner()
        THEN casestore_internal.refuse('no_data_found',
            format('There is no %s %L.', what, name), hint)
        ELSE casestore_internal.refuse('insufficient_privilege',
            format('The %s %L does not exist or is not permitted to this role.', what, name), hint)
    END
$$;

CREATE FUNCTION casestore_internal.refuse_case_set(name text) RETURNS text LANGUAGE sql AS $$
    SELECT casestore_internal.refuse_unknown('case set', name,
        '`casestore list` and the view casestore.case_sets show the case sets open to you.')
$$;

CREATE FUNCTION casestore_internal.refuse_aggregate_only() RETURNS text LANGUAGE sql AS $$
    SELECT casestore_internal.refuse('insufficient_privilege',
        'This role''s policy is aggregate-only.', 'Use count_neighbors.')
$$;

-- The policies that apply. After SET ROLE, that role's own policy hides those it inherits.
CREATE FUNCTION casestore_internal.matching_policies(case_set integer)
RETURNS SETOF casestore_data.policies LANGUAGE sql STABLE AS $$
    SELECT p.* FROM casestore_data.policies p
    WHERE p.case_set = matching_policies.case_set AND casestore_internal.acts_as(p.role)
    ORDER BY pg_get_userbyid(p.role::oid) = current_setting('role') DESC
    FETCH FIRST 1 ROW WITH TIES
$$;

CREATE FUNCTION casestore_internal.full_policy(case_set casestore_data.case_sets)
RETURNS casestore_data.policies LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    policy casestore_data.policies;
BEGIN
    policy.case_set := case_set.id;
    policy.columns := '{[0,)}';
    policy.column_list := case_set.column_list;
    policy.pseudonymous_ids := false;
    policy.row_filter := '{}';
    policy.default_fingerprint := case_set.default_fingerprint;
    policy.max_k := 2 * @MAX_K@;  -- neighbours and opposing cases
    RETURN policy;
END $$;

-- The acting role's policy; its case_set is NULL if there is none, or if several would merge.
CREATE FUNCTION casestore_internal.policy_for(case_set casestore_data.case_sets)
RETURNS casestore_data.policies LANGUAGE plpgsql STABLE AS $$
DECLARE
    policy casestore_data.policies;
    matches integer := 0;
BEGIN
    IF casestore_internal.is_owner() THEN
        RETURN casestore_internal.full_policy(case_set);
    END IF;
    FOR policy IN SELECT * FROM casestore_internal.matching_policies(policy_for.case_set.id) LOOP
        matches := matches + 1;
    END LOOP;
    RETURN CASE WHEN matches = 1 THEN policy END;
END $$;

CREATE FUNCTION casestore_internal.require_policy(case_set casestore_data.case_sets, name text)
RETURNS casestore_data.policies LANGUAGE plpgsql STABLE AS $$
DECLARE
    policy casestore_data.policies := casestore_internal.policy_for(case_set);
    roles text;
BEGIN
    IF policy.case_set IS NOT NULL THEN
        RETURN policy;
    END IF;
    roles := (SELECT string_agg(p.role::text, ', ' ORDER BY p.role::text)
        FROM casestore_internal.matching_policies(case_set.id) p);
    IF roles IS NOT NULL THEN
        PERFORM casestore_internal.refuse('insufficient_privilege',
            format('Several policies on %L apply to this login: %s.', name, roles),
            'Choose one with SET ROLE, or with role= in Python and --role on the command line.');
    END IF;
    PERFORM casestore_internal.refuse_case_set(name);
END $$;

CREATE FUNCTION casestore_internal.case_set_named(name text)
RETURNS casestore_data.case_sets LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT s FROM casestore_data.case_sets s WHERE s.name = case_set_named.name);
END $$;

-- A model may take metadata, and takes its real values.
CREATE FUNCTION casestore_internal.depends_on_pseudonyms(
    policy casestore_data.policies, inputs int4multirange
) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM casestore_data.columns c
        WHERE c.case_set = policy.case_set AND c.ordinal <@ inputs
            AND casestore_internal.is_pseudonym(policy, c));
END $$;

CREATE FUNCTION casestore_internal.may_search(
    policy casestore_data.policies, space casestore_data.spaces
) RETURNS boolean LANGUAGE sql STABLE AS $$
    -- Distances give values away, so every input must be visible, and only permitted rows may
    -- have shaped the space.
    SELECT space.case_set = policy.case_set AND space.inputs <@ policy.columns
        AND space.row_filter = policy.row_filter AND policy.budget IS NULL AND NOT space.declared
        AND (space.encodes_features OR (2 = ANY (policy.metadata_mask)) IS NOT TRUE
            OR NOT casestore_internal.depends_on_pseudonyms(policy, space.inputs))
$$;

-- The case set, locked until commit: changes to one case set take turns, searches never wait.
CREATE FUNCTION casestore_internal.lock_for_change(name text)
RETURNS casestore_data.case_sets LANGUAGE plpgsql AS $$
DECLARE
    case_set casestore_data.case_sets := casestore_internal.case_set_named(name);
BEGIN
    IF casestore_internal.has_duty('loader', case_set.id) THEN
        SELECT * INTO case_set FROM casestore_data.case_sets s
        WHERE s.id = case_set.id FOR NO KEY UPDATE;
        IF FOUND THEN
            RETURN case_set;
        END IF;
    END IF;
    PERFORM casestore_internal.refuse_case_set(name);
END $$;

CREATE FUNCTION casestore_internal.keyed_digest(secret bytea, purpose text, value bytea)
RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    -- Cut short, so that a digest cannot be extended to that of a longer value.
    SELECT substr(sha256(secret || purpose::bytea || value), 1, 12)
$$;

CREATE FUNCTION casestore_internal.pseudonym(secret bytea, value text)
RETURNS text LANGUAGE sql STABLE AS $$
    SELECT encode(casestore_internal.keyed_digest(secret, 'p', convert_to(value, 'UTF8')), 'hex')
$$;

CREATE FUNCTION casestore_internal.secret() RETURNS bytea LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT s.secret FROM casestore_data.settings s);
END $$;
