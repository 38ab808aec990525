-- Step one of a disclosure: search, write the audit rows, and return only a ticket.
-- Nothing here may raise an error that depends on case data.

-- Returns how many cases are asked for.
CREATE FUNCTION casestore_internal.check_request(
    policy casestore_data.policies, queries integer, k integer, options jsonb
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    opposing integer := coalesce((options ->> 'opposing')::integer, 0);
    cases bigint := queries * (k::bigint + opposing);
BEGIN
    IF policy.budget IS NOT NULL THEN
        PERFORM casestore_internal.refuse_aggregate_only();
    ELSIF current_setting('transaction_read_only') = 'on' THEN
        PERFORM casestore_internal.refuse('read_only_sql_transaction',
            'A search writes to the audit, and this connection is read-only.',
            'Use a connection that may write; this one can still read results.');
    ELSIF k IS NULL OR k < 1 OR opposing < 0 OR queries IS NULL OR queries < 1 THEN
        PERFORM casestore_internal.refuse('invalid_parameter_value',
            format('Cannot search %s row(s) with k = %s and opposing = %s.', queries, k, opposing),
            'Give at least one row, a k of at least 1, and an opposing of at least 0.');
    ELSIF greatest(k, opposing) > @MAX_K@ OR queries > @MAX_QUERIES_PER_REQUEST@
        OR cases > @MAX_CASES_PER_REQUEST@
        OR (options ->> 'wide_k')::integer NOT BETWEEN 1 AND 100 + 10 * k
    THEN
        PERFORM casestore_internal.refuse('program_limit_exceeded',
            format('A request for %s row(s) with k = %s is too large.', queries, k),
            'One request takes at most k = @MAX_K@, @MAX_QUERIES_PER_REQUEST@ rows and '
            '@MAX_CASES_PER_REQUEST@ cases in all.');
    ELSIF k + opposing > policy.max_k THEN
        PERFORM casestore_internal.refuse('insufficient_privilege',
            format('This role may see at most %s cases per query.', policy.max_k),
            'Ask for fewer, counting opposing cases too.');
    END IF;
    RETURN cases;
END $$;

-- What is asked for is charged, not what is found, so that a refusal says nothing of the cases.
CREATE FUNCTION casestore_internal.charge(policy casestore_data.policies, asked bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    today bigint;
BEGIN
    INSERT INTO casestore_data.daily_usage AS u (case_set, login, day, cases)
    VALUES (policy.case_set, session_user, current_date, asked)
    ON CONFLICT ON CONSTRAINT daily_usage_pkey DO UPDATE
    SET day = greatest(u.day, excluded.day),
        cases = excluded.cases + CASE WHEN u.day >= excluded.day THEN u.cases ELSE 0 END
    RETURNING u.cases INTO today;
    IF today > policy.cases_per_day THEN
        PERFORM casestore_internal.refuse('insufficient_privilege',
            format('This request would pass the limit of %s cases a day.', policy.cases_per_day),
            'Ask for fewer, wait for midnight UTC, or ask the owner for a higher limit.');
    END IF;
END $$;

CREATE FUNCTION casestore_internal.ticket_lifetime() RETURNS interval LANGUAGE sql IMMUTABLE
AS $$ SELECT interval '24 hours' $$;

-- Removes more tickets than the caller adds, oldest first, without waiting for anyone.
CREATE FUNCTION casestore_internal.remove_expired_tickets(most integer)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    cutoff timestamptz := now() - casestore_internal.ticket_lifetime();
BEGIN
    IF (SELECT t.issued_at FROM casestore_data.tickets t ORDER BY t.ticket, t.query LIMIT 1)
        < cutoff AND current_setting('transaction_isolation') = 'read committed'
    THEN
        DELETE FROM casestore_data.tickets t WHERE t.issued_at < cutoff AND t.ctid = ANY (ARRAY(
            SELECT o.ctid FROM casestore_data.tickets o ORDER BY o.ticket, o.query
            LIMIT most FOR UPDATE SKIP LOCKED));
    END IF;
END $$;

CREATE FUNCTION casestore_internal.issue_ticket(
    action text, source casestore_data.case_sets, policy casestore_data.policies,
    space_name text, answers casestore_internal.answer[], options jsonb, asked bigint
) RETURNS bigint LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    ticket bigint := nextval('casestore_data.ticket_numbers');
    acting_role text := casestore_internal.acting_role();
    claims jsonb;
BEGIN
    -- Last, because the login's other requests wait from here to the commit.
    IF policy.cases_per_day IS NOT NULL THEN
        PERFORM casestore_internal.charge(policy, asked);
    END IF;
    -- The cases must not leave before the audit row is safe on disk.
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'local', true);
    END IF;
    IF options ?| '{end_user,purpose}' THEN
        claims := jsonb_strip_nulls(jsonb_build_object(
            'end_user', left(options ->> 'end_user', 1000),
            'purpose', left(options ->> 'purpose', 1000)));
    END IF;
    WITH audited AS (
        INSERT INTO casestore_data.audit (login, acting_role, action, case_set, case_set_id, space,
            case_keys, column_list, claims)
        SELECT session_user, acting_role, action, source.name, source.id, space_name,
            array_remove(a.keys || a.subject, NULL), policy.column_list, claims
        FROM unnest(answers) a
    )
    INSERT INTO casestore_data.tickets (ticket, query, xid, issued_at, case_set, version, space,
        login, acting_role, column_list, action, backend,
        keys, distances, neighbor_count, subject, predicted, facts)
    SELECT ticket, a.query, pg_current_xact_id(), statement_timestamp(), source.id, source.version,
        space_name, session_user, acting_role, policy.column_list, action,
        CASE WHEN NOT options ? 'from_client' THEN pg_backend_pid() END,
        a.keys, a.distances, a.neighbor_count, a.subject, a.predicted, a.facts
    FROM unnest(answers) a;
    IF ticket % 8 = 0 OR cardinality(answers) > 1 THEN
        PERFORM casestore_internal.remove_expired_tickets(1000 + 2 * cardinality(answers));
    END IF;
    RETURN ticket;
END $$;

-- The Python client's search, for points that it has placed or for stored cases.
CREATE OR REPLACE FUNCTION casestore.request_neighbors(
    case_set text, column_list integer, space_id integer, revision integer,
    vectors @vector@.vector[], sparses @vector@.sparsevec[], leaves integer[], ids jsonb,
    predictions text[], k integer, options jsonb
) RETURNS bigint LANGUAGE plpgsql @definer@ @searching@ AS $$
DECLARE
    source casestore_data.case_sets := casestore_internal.case_set_named(case_set);
    policy casestore_data.policies := casestore_internal.require_policy(source, case_set);
    space casestore_data.spaces;
    subjects integer[];
    asked bigint;
BEGIN
    options := coalesce(options, '{}') || '{"from_client": true}';
    asked := casestore_internal.check_request(policy, cardinality(predictions), k, options);
    SELECT * INTO space FROM casestore_data.spaces s WHERE s.id = space_id;
    IF (casestore_internal.may_search(policy, space) AND column_list = policy.column_list
        AND revision >= 0) IS NOT TRUE
    THEN
        PERFORM casestore_internal.refuse_changed();
    END IF;
    IF ids IS NOT NULL THEN
        subjects := casestore_internal.live_keys(
            policy, casestore_internal.canonical_ids(policy, ids));
        asked := asked + cardinality(subjects);
    END IF;
    RETURN casestore_internal.issue_ticket('explain', source, policy, space.name,
        ARRAY(SELECT a FROM casestore_internal.search(space_id, revision, policy,
            vectors, sparses, leaves, subjects, predictions, k, options) a), options, asked);
END $$;

-- Opens cases by filter or by id, in load order unless that would undo their pseudonyms.
CREATE OR REPLACE FUNCTION casestore.request_cases(
    case_set text, filters jsonb, ids jsonb, max_cases integer, skip integer, options jsonb
) RETURNS bigint LANGUAGE plpgsql @definer@ @searching@ AS $$
DECLARE
    source casestore_data.case_sets := casestore_internal.case_set_named(case_set);
    policy casestore_data.policies := casestore_internal.require_policy(source, case_set);
    predicate text := casestore_internal.compile_filter(policy, filters);
    wanted text[]
        := CASE WHEN ids IS NOT NULL THEN casestore_internal.canonical_ids(policy, ids) END;
    among integer[];
    keys integer[];
    asked bigint;
BEGIN
    options := jsonb_strip_nulls(coalesce(options, '{}'));
    max_cases := coalesce(cardinality(wanted), max_cases, least(100, policy.max_k));
    IF wanted IS NULL THEN
        asked := casestore_internal.check_request(policy, 1, max_cases, '{}');
        keys := casestore_internal.permitted_keys(source.id, policy.row_filter, predicate, NULL,
            format('ORDER BY %s LIMIT %s OFFSET %s', CASE WHEN policy.pseudonymous_ids
                THEN casestore_internal.pseudonym_sql('coalesce(c.id, c.position::text)')
                ELSE 'c.position' END, max_cases, greatest(skip, 0)));
    ELSE
        asked := casestore_internal.check_request(policy, max_cases, 1, '{}');
        among := casestore_internal.live_keys(policy, wanted);
        keys := casestore_internal.permitted_keys(source.id, policy.row_filter, predicate, among);
        keys := ARRAY(SELECT CASE WHEN u.key IN (SELECT unnest(keys)) THEN u.key END
            FROM unnest(among) u(key));
    END IF;
    RETURN casestore_internal.issue_ticket('browse', source, policy, NULL,
        ARRAY[ROW(0, keys, NULL, cardinality(keys), NULL, NULL, '{"browse": true}'
        )::casestore_internal.answer],
        options, asked);
END $$;
