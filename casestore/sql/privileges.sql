-- Postgres privileges follow from the policies and duties. Any other privilege on the store's
-- objects, PUBLIC's and those from ALTER DEFAULT PRIVILEGES included, is revoked.

CREATE FUNCTION casestore_internal.owner() RETURNS regrole LANGUAGE sql STABLE AS $$
    SELECT n.nspowner::regrole FROM pg_namespace n WHERE n.nspname = 'casestore'
$$;

-- Who may use each function and view of the schema `casestore`. The rest are the owner's.
CREATE FUNCTION casestore_internal.audiences() RETURNS TABLE (audience text, name text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT a.audience, unnest(a.names::text[]) FROM (VALUES
        ('everyone', '{version, describe, list_case_sets, case_sets, list_columns, features,
            list_spaces, spaces}'),
        ('reader', '{open_space, request_neighbors, request_explanation, request_cases,
            request_count, request_saved, request_options, read_ticket, check_cases_found, results,
            recent_tickets, last_neighbors, recent_neighbors, disclosed_cases,
            request_many, explain, explain_many, explain_case, open_cases, count_neighbors,
            save_explanation, open_saved, list_saved, saved_explanations}'),
        ('loader', '{begin_load, add_metadata_columns, merge_cases, finish_load, delete_cases}'),
        ('auditor', '{audit_entries, audit_log, who_saw, disclosures_of, seen_by,
            list_seals, unsealed_ids, sealable_entries, add_seal}')
    ) a(audience, names)
$$;

-- `only_relation` limits the work to one new view or table, and takes no lock.
CREATE FUNCTION casestore_internal.apply_privileges(only_relation regclass)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
BEGIN
    IF only_relation IS NULL THEN
        -- Two transactions cannot change one object's privileges at once.
        PERFORM pg_advisory_xact_lock(hashtext('casestore privileges'));
        PERFORM casestore_internal.forget_dropped_roles();
    END IF;
    FOR statement IN
        WITH schemas AS (
            SELECT n.* FROM pg_namespace n WHERE n.nspname IN ('casestore', 'casestore_cases',
                'casestore_data', 'casestore_graphs', 'casestore_internal')
        ), objects (kind, object, privilege, schema, name, owner, acl) AS (
            SELECT 'SCHEMA', n.nspname::text, 'USAGE', n.nspname, NULL::name, n.nspowner, n.nspacl
            FROM schemas n WHERE only_relation IS NULL
            UNION ALL
            SELECT 'ROUTINE', p.oid::regprocedure::text, 'EXECUTE', n.nspname, p.proname,
                p.proowner, coalesce(p.proacl, acldefault('f', p.proowner))
            FROM schemas n JOIN pg_proc p ON p.pronamespace = n.oid WHERE only_relation IS NULL
            UNION ALL
            SELECT CASE c.relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, c.oid::regclass::text,
                'SELECT', n.nspname, c.relname, c.relowner,
                -- Revoking on a table also revokes on its columns.
                nullif(c.relacl || ARRAY(SELECT unnest(a.attacl) FROM pg_attribute a
                    WHERE a.attrelid = c.oid), '{}')
            FROM schemas n JOIN pg_class c ON c.relnamespace = n.oid
            WHERE c.relkind IN ('r', 'p', 'v', 'm', 'S') AND c.oid = coalesce(only_relation, c.oid)
        ), members AS (
            SELECT m.* FROM (
                SELECT p.role::oid AS role, 'reader' AS audience, s.name AS case_set
                FROM casestore_data.policies p JOIN casestore_data.case_sets s ON s.id = p.case_set
                UNION ALL
                SELECT d.role::oid, d.duty, NULL FROM casestore_data.duties d
            ) m WHERE m.role IN (SELECT r.oid FROM pg_roles r)
        ), wanted AS (
            SELECT o.kind, o.object, o.privilege, m.role FROM objects o, members m
            WHERE CASE o.schema
                WHEN 'casestore' THEN o.kind = 'SCHEMA' OR EXISTS (
                    SELECT FROM casestore_internal.audiences() a
                    WHERE a.name = o.name AND a.audience IN ('everyone', m.audience))
                WHEN 'casestore_cases'
                    THEN m.audience = 'reader' AND (o.kind = 'SCHEMA' OR o.name = m.case_set::name)
                END
        ), held AS (
            SELECT o.kind, o.object, a.privilege_type, a.grantee
            FROM objects o, aclexplode(o.acl) a WHERE a.grantee <> o.owner
        )
        SELECT format('REVOKE %s ON %s %s FROM %s CASCADE', x.privilege_type, x.kind, x.object,
            CASE WHEN x.grantee = 0 THEN 'PUBLIC' ELSE x.grantee::regrole::text END)
        FROM (TABLE held EXCEPT TABLE wanted) x
        UNION ALL
        SELECT format('GRANT %s ON %s %s TO %s', x.privilege, x.kind, x.object, x.role::regrole)
        FROM (TABLE wanted EXCEPT TABLE held) x
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
