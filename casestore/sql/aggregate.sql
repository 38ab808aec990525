-- Aggregate-only access: a differentially private count of the neighbours that carry a label.

-- Uniform on (0, 1). random() would follow the caller's setseed().
CREATE FUNCTION casestore_internal.secure_uniform() RETURNS float8 LANGUAGE sql AS $$
    -- A version 4 UUID's first 8 and last 12 hexadecimal digits are all random.
    SELECT (('x000' || left(u.id, 8) || right(u.id, 5))::bit(64)::bigint + 0.5::float8)
        / 2::float8 ^ 52
    FROM (SELECT gen_random_uuid()::text AS id OFFSET 0) u
$$;

-- Two-sided geometric noise: P(z) is proportional to exp(-epsilon * |z|).
CREATE FUNCTION casestore_internal.geometric_noise(epsilon float8)
RETURNS bigint LANGUAGE sql AS $$
    SELECT (floor(-ln(casestore_internal.secure_uniform()) / epsilon)
        - floor(-ln(casestore_internal.secure_uniform()) / epsilon))::bigint
$$;

-- The budget is spent and the answer stored together, so a rollback refunds only an unseen answer.
CREATE OR REPLACE FUNCTION casestore.request_count(
    case_set text, features jsonb, predicted jsonb, k integer, options jsonb
) RETURNS bigint LANGUAGE plpgsql @definer@ @searching@ AS $$
DECLARE
    source casestore_data.case_sets := casestore_internal.case_set_named(case_set);
    policy casestore_data.policies := casestore_internal.require_policy(source, case_set);
    wanted text := casestore_internal.to_text(
        casestore_internal.column_with_role(source.id, 'label'), predicted);
    space casestore_data.spaces;
    point casestore_internal.point;
    q casestore_internal.query;
    total_spent numeric;
    agreeing bigint;
BEGIN
    IF policy.budget IS NULL THEN
        PERFORM casestore_internal.refuse('invalid_parameter_value',
            'Noisy counts are for roles with an aggregate-only policy.', 'Use explain.');
    ELSIF (k BETWEEN 1 AND policy.max_k) IS NOT TRUE THEN
        PERFORM casestore_internal.refuse('insufficient_privilege',
            format('This role may count at most %s neighbours.', policy.max_k),
            format('Give a k from 1 to %s.', policy.max_k));
    ELSIF (wanted = ANY (policy.declared_classes)) IS NOT TRUE THEN
        PERFORM casestore_internal.refuse('invalid_parameter_value',
            format('%L is not a declared class.', wanted),
            'The classes are: ' || array_to_string(policy.declared_classes, ', '));
    END IF;
    SELECT * INTO STRICT space FROM casestore_data.spaces s
    WHERE s.case_set = source.id AND s.fingerprint = policy.default_fingerprint AND s.declared;
    point := casestore_internal.encode_json(space, features);
    q := casestore_internal.aimed_at(
        casestore_internal.new_query(space, k), point.vector, point.sparse);

    INSERT INTO casestore_data.spent_budgets AS b (case_set, role, spent)
    VALUES (source.id, policy.role, policy.epsilon)
    ON CONFLICT ON CONSTRAINT spent_budgets_pkey DO UPDATE SET spent = b.spent + excluded.spent
    RETURNING b.spent INTO total_spent;
    IF total_spent > policy.budget THEN
        PERFORM casestore_internal.refuse('insufficient_privilege',
            format('The privacy budget of %s is used up.', policy.budget),
            'Only the owner can raise it, which weakens the guarantee.');
    END IF;

    -- A full scan: which rows are read must not depend on the query.
    SELECT count(*) FILTER (WHERE n.agrees) INTO agreeing FROM (
        SELECT p.label = wanted AS agrees FROM casestore_internal.measured_points(
            q.metric, q.space, q.width, q.vector, q.sparse, q.sparse_mass, q.norm) p
        ORDER BY p.distance, p.position LIMIT k) n;
    RETURN casestore_internal.issue_ticket('count', source, policy, space.name,
        ARRAY[ROW(0, '{}', NULL, 0, NULL, wanted, jsonb_build_object('count',
            agreeing + casestore_internal.geometric_noise(policy.epsilon::float8))
        )::casestore_internal.answer], coalesce(options, '{}') || '{"from_client": true}', 0);
END $$;

CREATE OR REPLACE PROCEDURE casestore.count_neighbors(
    case_set text, features jsonb, predicted anycompatible, k integer DEFAULT 25,
    end_user text DEFAULT NULL, purpose text DEFAULT NULL, INOUT noisy_count bigint DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    ticket bigint := casestore.request_count(case_set, features, pg_catalog.to_jsonb(predicted), k,
        casestore.request_options(NULL, NULL, NULL, NULL, end_user, purpose));
BEGIN
    COMMIT;
    noisy_count := (SELECT r.facts ->> 'count' FROM casestore.read_ticket(ticket) r);
END $$;
