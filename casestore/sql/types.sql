-- The records that the internal functions pass to each other.

-- A compiled filter.
CREATE TYPE casestore_internal.scope AS (
    predicate text,  -- SQL about a row `c` of cases
    labels text[],  -- the labels allowed; NULL for all
    -- The most selective condition that strips cover, and at most how many cases pass it.
    slot integer,
    lows text[],
    highs text[],
    estimate integer
);

-- One search for the nearest k.
CREATE TYPE casestore_internal.query AS (
    case_set integer,
    space integer,
    metric text,
    width integer,
    k integer,
    vector @vector@.vector,
    sparse @vector@.sparsevec,
    sparse_mass float8,  -- what `sparse` adds to the distance from a case that has none
    norm float8,
    sketch @vector@.vector,
    sketch_error float8,
    predicate text,
    labels text[],
    not_label text,
    leaf integer,
    not_leaf integer,
    excluded integer[],
    first_slice integer  -- about how many candidates hold k eligible ones
);

-- The best cases so far, nearest first, with all that tie for the k-th place.
CREATE TYPE casestore_internal.ranking AS (
    keys integer[],
    distances float8[],
    labels text[],
    bound float8,  -- no case farther than this can enter
    reach float8  -- nor one whose sketch is farther than this
);

CREATE TYPE casestore_internal.point AS (
    vector @vector@.vector,
    sparse @vector@.sparsevec,
    unseen text[]
);

-- What a ticket records of one query.
CREATE TYPE casestore_internal.answer AS (
    query integer,
    keys integer[],
    distances float8[],
    neighbor_count integer,
    subject integer,
    predicted text,
    facts jsonb
);
