-- Results for analysts: tickets as readable rows, and a typed view of each case set.

-- The visible features and metadata, with their subscripts in the arrays of shown_case.
CREATE TYPE casestore_internal.shown_column AS (
    number_slot integer, text_slot integer, is_plain boolean, name text, type text, timezone text
);

CREATE FUNCTION casestore_internal.shown_columns(policy casestore_data.policies, role text)
RETURNS casestore_internal.shown_column[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT ROW(count(c.number_slot) OVER upto,
            CASE WHEN c.text_slot IS NOT NULL THEN count(c.text_slot) OVER upto END,
            c.text_slot IS NULL AND casestore_internal.is_numeric(c.type),
            c.name, CASE WHEN hidden.value THEN 'text' ELSE c.type END,
            CASE WHEN NOT hidden.value THEN c.timezone END
        )::casestore_internal.shown_column
        FROM casestore_data.columns c, LATERAL (
            SELECT c.role = 'metadata' AND (policy.metadata_mask[c.text_slot] = 2) IS TRUE
        ) hidden(value)
        WHERE c.case_set = policy.case_set AND c.role = shown_columns.role
            AND c.ordinal <@ policy.columns
        WINDOW upto AS (ORDER BY c.ordinal ROWS UNBOUNDED PRECEDING));
END $$;

CREATE FUNCTION casestore_internal.values_as_json(
    columns casestore_internal.shown_column[], numbers float8[], texts text[]
) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF columns = '{}' THEN
        RETURN '{}';
    END IF;
    -- Plain numbers are quicker to convert inside the aggregate.
    RETURN (
        SELECT coalesce(jsonb_object_agg(c.name, nullif(numbers[c.number_slot], 'NaN'))
                FILTER (WHERE c.is_plain), '{}')
            || coalesce(jsonb_object_agg(c.name, CASE WHEN c.text_slot IS NULL
                THEN casestore_internal.number_as_json(c.type, c.timezone, numbers[c.number_slot])
                ELSE casestore_internal.text_as_json(c.type, c.timezone, texts[c.text_slot]) END)
                FILTER (WHERE NOT c.is_plain), '{}')
        FROM unnest(columns) c);
END $$;

CREATE OR REPLACE FUNCTION casestore.results(ticket bigint) RETURNS TABLE (
    query integer, rank integer, kind text, case_id text, label text, distance float8,
    weight float8, predicted text, correspondence float8, interpretation text,
    features jsonb, metadata jsonb, facts jsonb
) LANGUAGE plpgsql STABLE @definer@ @searching@ AS $$
DECLARE
    policy casestore_data.policies := casestore_internal.ticket_policy(ticket);
    feature_columns casestore_internal.shown_column[];
    metadata_columns casestore_internal.shown_column[];
BEGIN
    IF policy.case_set IS NULL THEN
        RETURN;
    END IF;
    feature_columns := casestore_internal.shown_columns(policy, 'feature');
    metadata_columns := casestore_internal.shown_columns(policy, 'metadata');
    RETURN QUERY
    SELECT r.query, r.rank - CASE WHEN r.rank > r.neighbor_count THEN r.neighbor_count ELSE 0 END,
        CASE WHEN r.label IS NULL THEN 'erased' WHEN r.rank > r.neighbor_count THEN 'opposing'
            WHEN r.known = '{"browse": true}' THEN 'case' ELSE 'neighbor' END,
        r.id, r.label, r.distance, r.weight, r.prediction, r.score,
        coalesce(r.known ->> 'interpretation', CASE WHEN r.score + 1e-12 >= 0.85 THEN 'high'
            WHEN r.score + 1e-12 >= 0.7 THEN 'medium' WHEN r.score >= 0 THEN 'low'
            ELSE 'undefined' END),
        CASE WHEN r.label IS NOT NULL
            THEN casestore_internal.values_as_json(feature_columns, r.numbers, r.texts) END,
        CASE WHEN r.label IS NOT NULL
            THEN casestore_internal.values_as_json(metadata_columns, NULL, r.metadata) END,
        r.known - 'document'
    FROM (
        -- A saved explanation keeps its score even if a case was erased since.
        SELECT r.*, coalesce((r.known ->> 'correspondence')::float8, CASE WHEN r.known ? 'base_rate'
            THEN coalesce(sum(r.weight) FILTER (WHERE r.label = r.prediction) OVER one, 0)
                / nullif(sum(r.weight) OVER one, 0) END) AS score
        FROM (
            SELECT r.*, CASE WHEN r.rank <= r.neighbor_count THEN
                casestore_internal.weight(
                    CASE WHEN r.known ? 'unweighted' THEN 0 ELSE r.distance END)
                    * coalesce((r.known -> 'class_weights' -> r.label)::float8, 1) END AS weight
            FROM (
                SELECT r.*, first_value(r.predicted) OVER one AS prediction,
                    first_value(r.facts) OVER one AS known
                FROM casestore.read_ticket(ticket) r
                WINDOW one AS (PARTITION BY r.query ORDER BY r.rank)
            ) r
        ) r
        WINDOW one AS (PARTITION BY r.query)
    ) r
    WHERE r.rank > 0 AND (r.label IS NOT NULL OR r.known ? 'reference');
END $$;

-- The caller's requests made from SQL, newest first; `last_only` prefers this connection's.
CREATE OR REPLACE FUNCTION casestore.recent_tickets(last_only boolean)
RETURNS TABLE (ticket bigint, asked_at timestamptz, case_set text)
LANGUAGE plpgsql STABLE @definer@ @searching@ AS $$
DECLARE
    last bigint;
BEGIN
    IF last_only THEN
        last := coalesce(
            (SELECT t.ticket FROM casestore_internal.readable_tickets() t
                WHERE t.backend = pg_backend_pid() AND t.action <> 'browse'
                ORDER BY t.ticket DESC LIMIT 1),
            (SELECT t.ticket FROM casestore_internal.readable_tickets() t
                WHERE t.backend IS NOT NULL AND t.action <> 'browse'
                ORDER BY t.ticket DESC LIMIT 1), 0);
    END IF;
    RETURN QUERY
    SELECT t.ticket, t.issued_at,
        (SELECT s.name FROM casestore_data.case_sets s WHERE s.id = t.case_set)
    FROM casestore_internal.readable_tickets() t
    WHERE t.backend IS NOT NULL AND t.action <> 'browse'
        AND t.ticket BETWEEN coalesce(last, 0) AND coalesce(last, 9e18)::bigint
    ORDER BY t.ticket DESC LIMIT 1000;
END $$;

CREATE OR REPLACE VIEW casestore.last_neighbors WITH (security_barrier) AS
    SELECT r.*, t.* FROM casestore.recent_tickets(true) t, casestore.results(t.ticket) r;

CREATE OR REPLACE VIEW casestore.recent_neighbors WITH (security_barrier) AS
    SELECT r.*, t.* FROM casestore.recent_tickets(false) t, casestore.results(t.ticket) r;

-- The latest revision of each case that a ticket of the caller's holds.
CREATE OR REPLACE FUNCTION casestore.disclosed_cases(case_set text) RETURNS TABLE (
    case_id text, label jsonb, features jsonb, metadata jsonb, pseudonyms text[]
) LANGUAGE plpgsql STABLE @definer@ @searching@ AS $$
DECLARE
    source casestore_data.case_sets := casestore_internal.case_set_named(case_set);
    policy casestore_data.policies := casestore_internal.require_policy(source, case_set);
    secret bytea := casestore_internal.secret();
    target casestore_data.columns := casestore_internal.column_with_role(source.id, 'label');
    feature_columns casestore_internal.shown_column[]
        := casestore_internal.shown_columns(policy, 'feature');
    metadata_columns casestore_internal.shown_column[]
        := casestore_internal.shown_columns(policy, 'metadata');
    hidden text[] := ARRAY(SELECT c.name FROM casestore_data.columns c
        WHERE c.case_set = source.id AND casestore_internal.is_pseudonym(policy, c));
BEGIN
    RETURN QUERY
    SELECT c.id, casestore_internal.text_as_json(target.type, target.timezone, c.label),
        casestore_internal.values_as_json(feature_columns, c.numbers, c.texts),
        casestore_internal.values_as_json(metadata_columns, NULL, c.metadata), hidden
    FROM (
        SELECT max(c.key) AS key FROM casestore_data.cases c
        WHERE c.case_set = source.id AND c.key = ANY (ARRAY(
            SELECT DISTINCT unnest(t.keys || t.subject)
            FROM casestore_internal.readable_tickets() first
                JOIN casestore_data.tickets t ON t.ticket = first.ticket
            WHERE first.column_list = policy.column_list))
        GROUP BY c.position
    ) k, LATERAL casestore_internal.shown_case(policy, secret, k.key) c
    ORDER BY c.position, c.id;
END $$;

-- Creates or extends casestore_cases."<case set>". Columns past Postgres's limit are left out.
CREATE FUNCTION casestore_internal.define_case_view(case_set_id integer)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    source casestore_data.case_sets
        := (SELECT s FROM casestore_data.case_sets s WHERE s.id = case_set_id);
    view text := format('casestore_cases.%I', source.name);
BEGIN
    EXECUTE format('CREATE OR REPLACE VIEW %s WITH (security_barrier) AS
        SELECT d.case_id, d.metadata, %s FROM casestore.disclosed_cases(%L) d', view, (
        SELECT string_agg(format('%s AS %I', CASE
            WHEN c.type = 'json' THEN c.json
            WHEN c.type = 'duration'
                THEN format('(%s #>> ''{}'')::float8 * interval ''1 s''', c.json)
            ELSE format('(%s #>> ''{}'')::%s', c.json, CASE
                WHEN c.type IN ('integer', 'decimal') THEN 'numeric'
                WHEN c.type = 'float' THEN 'float8'
                WHEN c.type = 'datetime' AND c.timezone IS NULL THEN 'timestamp'
                WHEN c.type = 'datetime' THEN 'timestamptz'
                WHEN c.type IN ('boolean', 'date', 'time', 'uuid') THEN c.type
                ELSE 'text' END) END,
            -- Postgres cuts names at 63 bytes, which can make two alike.
            CASE WHEN c.repeat > 1 OR c.name IN ('case_id', 'metadata', '')
                THEN left(c.name, 12) || '#' || c.ordinal ELSE c.name END), ', ' ORDER BY c.place)
        FROM (
            SELECT c.*, row_number() OVER (PARTITION BY c.name::name ORDER BY c.ordinal) AS repeat,
                row_number() OVER (ORDER BY c.role <> 'label', c.ordinal) AS place,
                CASE c.role WHEN 'label' THEN 'd.label'
                    WHEN 'feature' THEN format('(d.features -> %L)', c.name)
                    WHEN 'metadata' THEN format(CASE WHEN c.type = 'text' THEN '(d.metadata -> %L)'
                        ELSE '((d.metadata - d.pseudonyms) -> %L)' END, c.name) END AS json
            FROM casestore_data.columns c
            WHERE c.case_set = case_set_id AND c.role IN ('label', 'feature', 'metadata')
        ) c WHERE c.place <= 1598), source.name);
    EXECUTE format('ALTER VIEW %s OWNER TO %s', view, casestore_internal.owner());
    PERFORM casestore_internal.apply_privileges(view::regclass);
END $$;
