-- How the tables are stored and guarded. It is applied again by every upgrade.

-- Compressing floats gains little, and a search would have to undo it for every row.
ALTER TABLE casestore_data.points SET (toast_tuple_target = 8160),
    ALTER vector SET STORAGE EXTERNAL, ALTER sparse SET STORAGE EXTERNAL;
ALTER TABLE casestore_data.blocks SET (toast_tuple_target = 8160),
    ALTER keys SET STORAGE PLAIN;
DO $$ BEGIN
    EXECUTE (SELECT 'ALTER TABLE casestore_data.blocks '
        || string_agg(format('ALTER sketch_%s SET STORAGE PLAIN', n), ', ')
        FROM generate_series(1, 16) n);
END $$;
ALTER TABLE casestore_data.leaves SET (toast_tuple_target = 8160), ALTER keys SET STORAGE EXTERNAL;
ALTER TABLE casestore_data.cell_indexes
    ALTER centres SET STORAGE EXTERNAL, ALTER cells_by_key SET STORAGE EXTERNAL,
    ALTER components SET STORAGE EXTERNAL;
ALTER TABLE casestore_data.surroundings SET (toast_tuple_target = 8160),
    ALTER cells SET STORAGE EXTERNAL, ALTER spans SET STORAGE EXTERNAL,
    ALTER clearances SET STORAGE EXTERNAL;
ALTER TABLE casestore_data.cases ALTER embeddings SET STORAGE EXTERNAL;

DO $$
DECLARE
    statement text;
BEGIN
    IF 'lz4' = ANY (
        SELECT unnest(enumvals) FROM pg_settings WHERE name = 'default_toast_compression')
    THEN
        ALTER TABLE casestore_data.cases ALTER numbers SET COMPRESSION lz4;
    END IF;
    -- pg_statistic keeps whole values, so only the columns that number things are analysed.
    FOR statement IN
        SELECT format('ALTER TABLE %s %s', c.oid::regclass,
            string_agg(format('ALTER %I SET STATISTICS 0', a.attname), ', '))
        FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
        WHERE c.relnamespace = 'casestore_data'::regnamespace AND c.relkind = 'r' AND a.attnum > 0
            AND NOT a.attisdropped AND a.atttypid NOT IN ('integer'::regtype, 'bigint'::regtype)
        GROUP BY c.oid
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

CREATE FUNCTION casestore_internal.refuse_rewriting() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE insufficient_privilege USING MESSAGE = 'The audit is append-only.',
        HINT = 'Export it with `casestore audit export`; its rows cannot be changed or removed.';
END $$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON casestore_data.audit
    EXECUTE FUNCTION casestore_internal.refuse_rewriting();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON casestore_data.column_lists
    EXECUTE FUNCTION casestore_internal.refuse_rewriting();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON casestore_data.seals
    EXECUTE FUNCTION casestore_internal.refuse_rewriting();
