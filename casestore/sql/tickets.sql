-- Step two of a disclosure. A case leaves the database only as shown_case masks it, and only for
-- one of the readable_tickets.

-- The first row of each ticket that the caller may read. A row that is visible and not of this
-- transaction is committed, and so is the audit row written with it.
CREATE FUNCTION casestore_internal.readable_tickets()
RETURNS SETOF casestore_data.tickets LANGUAGE sql STABLE AS $$
    SELECT * FROM casestore_data.tickets t
    WHERE t.query = 0 AND t.login = session_user::text
        AND t.acting_role = casestore_internal.acting_role()::text
        AND t.xid IS DISTINCT FROM pg_current_xact_id_if_assigned()
        AND t.issued_at > statement_timestamp() - casestore_internal.ticket_lifetime()
$$;

-- The policy under which the caller may read a ticket; its case_set is NULL if they may not.
CREATE FUNCTION casestore_internal.ticket_policy(ticket bigint)
RETURNS casestore_data.policies LANGUAGE plpgsql STABLE AS $$
DECLARE
    issued record;
    policy casestore_data.policies;
BEGIN
    SELECT t.column_list, s AS source INTO issued
    FROM casestore_internal.readable_tickets() t,
        LATERAL (SELECT s FROM casestore_data.case_sets s WHERE s.id = t.case_set OFFSET 0) s(s)
    WHERE t.ticket = ticket_policy.ticket;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    policy := casestore_internal.policy_for(issued.source);
    RETURN CASE WHEN policy.column_list = issued.column_list THEN policy END;
END $$;

-- A case as a policy shows it: the arrays hold only the visible slots.
CREATE FUNCTION casestore_internal.shown_case(
    policy casestore_data.policies, secret bytea, key integer
) RETURNS TABLE (
    "position" integer, id text, label text, numbers float8[], texts text[], metadata text[]
) LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN NOT policy.pseudonymous_ids THEN c.position END,
        CASE WHEN policy.pseudonymous_ids
            THEN casestore_internal.pseudonym(secret, coalesce(c.id, c.position::text))
            ELSE coalesce(c.id, c.position::text) END,
        c.label,
        CASE WHEN policy.number_mask IS NULL THEN c.numbers ELSE ARRAY(
            SELECT m.value
            FROM (SELECT unnest(c.numbers), unnest(policy.number_mask)) m(value, shown)
            WHERE m.shown) END,
        CASE WHEN policy.text_mask IS NULL THEN c.texts ELSE ARRAY(
            SELECT m.value FROM (SELECT unnest(c.texts), unnest(policy.text_mask)) m(value, shown)
            WHERE m.shown) END,
        CASE WHEN policy.metadata_mask IS NULL THEN c.metadata ELSE ARRAY(
            SELECT CASE m.mode WHEN 1 THEN m.value
                ELSE casestore_internal.pseudonym(secret, m.value) END
            FROM (SELECT unnest(c.metadata), unnest(policy.metadata_mask)) m(value, mode)
            WHERE m.mode > 0) END
    FROM casestore_data.cases c WHERE c.case_set = policy.case_set AND c.key = $3
    OFFSET 0
$$;

-- Rank 0 of each query holds its facts, and the explained case if it is a stored one. A case that
-- is erased or unknown has no label.
CREATE OR REPLACE FUNCTION casestore.read_ticket(ticket bigint) RETURNS TABLE (
    query integer, rank integer, "position" integer, id text, label text, distance float8,
    numbers float8[], texts text[], metadata text[],
    neighbor_count integer, predicted text, facts jsonb
) LANGUAGE plpgsql STABLE @definer@ @searching@ AS $$
DECLARE
    policy casestore_data.policies := casestore_internal.ticket_policy(ticket);
    secret bytea;
BEGIN
    IF policy.case_set IS NULL THEN
        RETURN;
    ELSIF policy.pseudonymous_ids OR 2 = ANY (policy.metadata_mask) THEN
        secret := casestore_internal.secret();
    END IF;
    RETURN QUERY
    SELECT t.query, t.rank, c.position, c.id, c.label,
        CASE WHEN c.label IS NOT NULL THEN t.distances[t.rank] END,
        c.numbers, c.texts, c.metadata, t.neighbor_count,
        CASE WHEN t.rank = 0 THEN t.predicted END, CASE WHEN t.rank = 0 THEN t.facts END
    FROM (
        SELECT t.query, t.distances, t.neighbor_count, t.predicted, t.facts,
            unnest(t.subject || t.keys) AS key, generate_series(0, cardinality(t.keys)) AS rank
        FROM (SELECT * FROM casestore_data.tickets t
            WHERE t.ticket = read_ticket.ticket ORDER BY t.query) t
    ) t LEFT JOIN LATERAL casestore_internal.shown_case(policy, secret, t.key) c ON true;
END $$;
