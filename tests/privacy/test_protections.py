"""Every function, view and table has its protections, including those added later."""

import pytest

from tests.privacy.support import rows

OURS = "n.nspname LIKE 'casestore%'"
ROUTINES = f"FROM pg_proc o JOIN pg_namespace n ON n.oid = o.pronamespace WHERE {OURS}"
RELATIONS = f"FROM pg_class o JOIN pg_namespace n ON n.oid = o.relnamespace WHERE {OURS}"
SHARED = "EXISTS (SELECT FROM aclexplode(o.relacl) a WHERE a.grantee <> o.relowner)"
RULES = {
    "a definer function pins its settings": f"""SELECT o.proname {ROUTINES} AND o.prosecdef
        AND NOT coalesce(o.proconfig, '{{}}') @> ARRAY['search_path=pg_catalog, pg_temp',
            'client_min_messages=error', 'debug_print_plan=off']""",
    "no definer function takes a type of the caller's": f"""SELECT o.proname {ROUTINES}
        AND o.prosecdef AND EXISTS (
            SELECT FROM pg_type t WHERE t.oid = ANY (o.proargtypes) AND t.typtype = 'p')""",
    "PUBLIC executes nothing": f"""SELECT o.proname {ROUTINES}
        AND has_function_privilege('public', o.oid, 'EXECUTE')""",
    "internal functions are the owner's": f"""SELECT o.proname {ROUTINES}
        AND n.nspname <> 'casestore' AND (o.prosecdef OR EXISTS (
            SELECT FROM aclexplode(o.proacl) a WHERE a.grantee <> o.proowner))""",
    "tables and sequences are the owner's": f"""SELECT o.relname {RELATIONS} AND o.relkind <> 'v'
        AND ({SHARED} OR EXISTS (SELECT FROM pg_attribute c, aclexplode(c.attacl) a
            WHERE c.attrelid = o.oid AND a.grantee <> o.relowner))""",
    "views are only read, and not by PUBLIC": f"""SELECT o.relname {RELATIONS} AND EXISTS (
        SELECT FROM aclexplode(o.relacl) a
        WHERE a.grantee = 0 OR (a.grantee <> o.relowner AND a.privilege_type <> 'SELECT'))""",
    "a shared view is a barrier over functions": f"""SELECT o.relname {RELATIONS}
        AND o.relkind = 'v' AND {SHARED} AND (
            NOT coalesce(o.reloptions, '{{}}') @> '{{security_barrier=true}}' OR EXISTS (
                SELECT FROM pg_rewrite r JOIN pg_depend d ON d.objid = r.oid
                WHERE r.ev_class = o.oid AND d.classid = 'pg_rewrite'::regclass
                    AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> o.oid))""",
    "values are not analysed": f"""SELECT o.relname {RELATIONS} AND o.relkind IN ('r', 'p', 'm')
        AND EXISTS (SELECT FROM pg_attribute c
            WHERE c.attrelid = o.oid AND c.attnum > 0 AND NOT c.attisdropped
                AND c.attstattarget IS DISTINCT FROM 0
                AND c.atttypid <> ALL ('{{integer, bigint, integer[]}}'::regtype[]))""",
    "only the public schemas are open, and only for use": f"""SELECT n.nspname
        FROM pg_namespace n, aclexplode(n.nspacl) a WHERE {OURS} AND a.grantee <> n.nspowner
            AND (a.grantee = 0 OR a.privilege_type <> 'USAGE'
                OR n.nspname NOT IN ('casestore', 'casestore_cases'))""",
}
DEFINER = "RETURNS int LANGUAGE sql SECURITY DEFINER AS 'SELECT 1'"
CARELESS = [
    f"CREATE FUNCTION casestore.careless() {DEFINER} SET search_path = pg_catalog, pg_temp",
    f"CREATE FUNCTION casestore.careless(anyelement) {DEFINER}",
    "CREATE FUNCTION casestore.careless() RETURNS int LANGUAGE sql AS 'SELECT 1'",
    f"CREATE FUNCTION casestore_internal.careless() {DEFINER}",
    "GRANT SELECT (label) ON casestore_data.cases TO {reader}",
    "GRANT SELECT ON casestore.case_sets TO PUBLIC",
    """CREATE VIEW casestore.careless WITH (security_barrier) AS TABLE casestore_data.cases;
        GRANT SELECT ON casestore.careless TO {reader}""",
    "CREATE TABLE casestore_data.careless (value text)",
    "GRANT USAGE ON SCHEMA casestore_data TO {reader}",
]


def broken_rules(connection):
    return {rule: found for rule, query in RULES.items() if (found := rows(connection, query))}


@pytest.fixture
def in_use(store, loans, masked, new_login):
    store.grant_loader(new_login().name, "loans")
    store.grant_auditor(new_login().name)
    loans.explainer(algorithm="hnsw", recall=0.5)


def test_a_store_in_use_breaks_no_rule(in_use, sql):
    assert broken_rules(sql) == {}


def test_each_rule_catches_its_careless_change(masked, sql):
    for rule, change in zip(RULES, CARELESS, strict=True):
        with sql.transaction(force_rollback=True):
            sql.execute(change.format(reader=masked.name))
            assert rule in broken_rules(sql)


def test_the_next_grant_takes_back_stray_privileges(store, masked, sql):
    for change in CARELESS:
        if change.startswith("GRANT"):
            sql.execute(change.format(reader=masked.name))
    store.grant(masked.name, "loans")
    assert broken_rules(sql) == {}
