-- Saved explanations. They cite cases by key and hold none of their values, so reading one back
-- is a disclosure like any other, and an erased case is simply absent.

-- The owner reads all; a reader those saved under the same role, if today's policy covers them.
CREATE FUNCTION casestore_internal.may_read_saved(
    policy casestore_data.policies, saved casestore_data.saved_explanations
) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT saved.case_set = policy.case_set AND (policy.role IS NULL OR (
        saved.policy_role = policy.role AND saved.columns <@ policy.columns
        AND saved.row_filter = policy.row_filter AND policy.budget IS NULL))
$$;

-- The cases come from the caller's own ticket, so nobody can cite one that they were not shown.
CREATE OR REPLACE FUNCTION casestore.save_explanation(
    ticket bigint, query integer, reference text, model_fingerprint text, summary jsonb,
    document json
) RETURNS void LANGUAGE plpgsql @definer@ AS $$
DECLARE
    policy casestore_data.policies := casestore_internal.ticket_policy(ticket);
    source casestore_data.case_sets;
    issued casestore_data.tickets;
    parsed jsonb := CASE WHEN pg_input_is_valid(document::text, 'jsonb') THEN document::jsonb END;
BEGIN
    IF (octet_length(reference) BETWEEN 1 AND @MAX_KEY_BYTES@) IS NOT TRUE THEN
        PERFORM casestore_internal.refuse('invalid_parameter_value',
            'A reference must be text of 1 to @MAX_KEY_BYTES@ bytes.', 'Use the decision''s id.');
    -- Listing and erasing read these, and no reader may make them fail.
    ELSIF (jsonb_typeof(summary) = 'object' AND jsonb_typeof(parsed -> 'conclusions') = 'object'
        AND (SELECT bool_and(pg_input_is_valid(coalesce(v.value #>> '{}', '0'), 'float8'))
            FROM jsonb_array_elements(
                jsonb_build_array(summary -> 'correspondence', summary -> 'reliability')
                || jsonb_path_query_array(summary, '$.class_weights.*')) v)
    ) IS NOT TRUE THEN
        PERFORM casestore_internal.refuse('invalid_parameter_value',
            'The summary or the document is malformed.', 'Save it with CaseSet.save in Python.');
    END IF;
    -- Waits for an erasure under way, which could not blank a row that it cannot see yet.
    PERFORM pg_advisory_xact_lock_shared(hashtext('casestore erasure'), policy.case_set);
    SELECT * INTO source FROM casestore_data.case_sets s WHERE s.id = policy.case_set;
    SELECT * INTO issued FROM casestore_data.tickets t
    WHERE t.ticket = save_explanation.ticket AND t.query = save_explanation.query
        AND t.action = 'explain' AND t.case_set = source.id;
    IF NOT FOUND THEN
        PERFORM casestore_internal.refuse('insufficient_privilege',
            'That explanation is too old to save, or was made under another login or policy.',
            'Explain the row again, and save the result within 24 hours.');
    END IF;
    INSERT INTO casestore_data.saved_explanations (case_set, reference, policy_role, row_filter,
        columns, version, space, model_fingerprint, keys, distances, neighbor_count, subject,
        predicted, facts, document)
    VALUES (source.id, save_explanation.reference, policy.role, policy.row_filter, policy.columns,
        issued.version, issued.space, save_explanation.model_fingerprint, issued.keys,
        issued.distances, issued.neighbor_count, issued.subject, issued.predicted,
        summary || issued.facts, save_explanation.document)
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        PERFORM casestore_internal.refuse('unique_violation',
            format('The reference %L is taken.', reference),
            'A saved explanation is never overwritten: choose another reference.');
    END IF;
    PERFORM casestore_internal.record_action('save', source, issued.space,
        array_remove(issued.keys || issued.subject, NULL), NULL);
END $$;

CREATE OR REPLACE FUNCTION casestore.request_saved(case_set text, reference text, options jsonb)
RETURNS bigint LANGUAGE plpgsql @definer@ AS $$
DECLARE
    source casestore_data.case_sets := casestore_internal.case_set_named(case_set);
    policy casestore_data.policies := casestore_internal.require_policy(source, case_set);
    saved casestore_data.saved_explanations;
BEGIN
    SELECT * INTO saved FROM casestore_data.saved_explanations s
    WHERE s.case_set = source.id AND s.reference = request_saved.reference
        AND casestore_internal.may_read_saved(policy, s);
    IF NOT FOUND THEN
        PERFORM casestore_internal.refuse_unknown('saved explanation', reference,
            'The view casestore.saved_explanations lists those open to you.');
    END IF;
    RETURN casestore_internal.issue_ticket('read saved', source, policy, saved.space,
        ARRAY[ROW(0, saved.keys, saved.distances, saved.neighbor_count, saved.subject,
            saved.predicted, saved.facts
                || jsonb_build_object('reference', reference, 'document', saved.document::text)
        )::casestore_internal.answer], coalesce(options, '{}'), cardinality(saved.keys));
END $$;

CREATE OR REPLACE PROCEDURE casestore.open_saved(
    case_set text, reference text,
    end_user text DEFAULT NULL, purpose text DEFAULT NULL, INOUT ticket bigint DEFAULT NULL
) LANGUAGE plpgsql AS $$
BEGIN
    ticket := casestore.request_saved(case_set, reference,
        casestore.request_options(NULL, NULL, NULL, NULL, end_user, purpose));
    COMMIT;
END $$;

-- `citing` is a case's id, as JSON. A match says something of that case with no audit row, so a
-- reader gets only those of their own login, which has been shown it.
CREATE OR REPLACE FUNCTION casestore.list_saved(
    of_case_set text DEFAULT NULL, citing jsonb DEFAULT NULL
) RETURNS TABLE (
    case_set text, reference text, saved_at timestamptz, login text, predicted text,
    correspondence float8, verdict text, reason text, reliability float8,
    space text, model_fingerprint text, case_set_version integer, erased_cases integer
) LANGUAGE sql STABLE @definer@ AS $$
    SELECT (k.source).name, s.reference, s.saved_at, s.login, s.predicted,
        (s.facts ->> 'correspondence')::float8, s.facts ->> 'verdict', s.facts ->> 'reason',
        (s.facts ->> 'reliability')::float8, s.space, s.model_fingerprint,
        CASE WHEN (k.policy).role IS NULL THEN s.version END,
        cardinality(array_positions(s.keys, NULL))
    FROM casestore_internal.known_case_sets() k, LATERAL (
            SELECT CASE WHEN citing IS NULL THEN NULL
                WHEN (k.policy).pseudonymous_ids THEN ARRAY(
                    SELECT c.key FROM casestore_data.cases c
                    WHERE c.case_set = (k.source).id
                        AND citing #>> '{}' = casestore_internal.pseudonym(
                            (SELECT casestore_internal.secret()),
                            coalesce(c.id, c.position::text)))
                ELSE casestore_internal.revision_keys(k.source, citing) END AS keys
            WHERE of_case_set IS NULL OR (k.source).name = of_case_set OFFSET 0
        ) cited, casestore_data.saved_explanations s
    WHERE s.case_set = (k.source).id AND casestore_internal.may_read_saved(k.policy, s)
        AND (citing IS NULL OR ((s.keys || s.subject) && cited.keys
            AND ((k.policy).role IS NULL OR s.login = session_user::text)))
    ORDER BY 1, s.saved_at, s.reference
$$;

CREATE OR REPLACE VIEW casestore.saved_explanations WITH (security_barrier) AS
    SELECT * FROM casestore.list_saved();

-- The owner's: a saved query is personal data too.
CREATE OR REPLACE FUNCTION casestore.delete_saved(case_set text, reference text)
RETURNS void LANGUAGE plpgsql @definer@ AS $$
DECLARE
    source casestore_data.case_sets := casestore_internal.lock_for_change(case_set);
BEGIN
    DELETE FROM casestore_data.saved_explanations s
    WHERE s.case_set = source.id AND s.reference = delete_saved.reference;
    IF NOT FOUND THEN
        PERFORM casestore_internal.refuse_unknown('saved explanation', reference,
            'The view casestore.saved_explanations lists them.');
    END IF;
    DELETE FROM casestore_data.tickets t
    WHERE t.case_set = source.id AND t.facts ->> 'reference' = reference;
    PERFORM casestore_internal.record_action('delete saved', source, NULL, NULL, NULL);
END $$;
