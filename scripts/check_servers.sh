#!/usr/bin/env bash
# The tests on Postgres 16, behind PgBouncer in transaction mode, and on a full disk.
# For Linux, as root (it mounts a tmpfs), with pgbouncer installed. Arguments go to pytest.
set -uo pipefail
cd "$(dirname "$0")/.."
export CASESTORE_TEST_URL=embedded

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"  # the server runs under another account
status=0

echo "== A full disk"
python3 scripts/run.py test --full-disk -m full_disk "$@" || status=1

echo "== Behind PgBouncer"
python3 scripts/run.py test --pgbouncer tests/{explainer,privacy,search} \
    tests/faults/test_{pgbouncer,limits}.py "$@" || status=1

echo "== Postgres 16"
.venv/bin/python -c 'from casestore.db.embedded.download import main; main()' "$scratch/16" 16 &&
    CASESTORE_POSTGRES="$scratch/16" python3 scripts/run.py test \
        tests/{explainer,faults,privacy,search,setup} "$@" || status=1

exit "$status"
