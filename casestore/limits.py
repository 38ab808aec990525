"""The sizes past which input is refused. The SQL functions are installed with the same values."""

MAX_K = 10_000
MAX_BATCH_ROWS = 10_000_000
MAX_QUERIES_PER_REQUEST = 10_000
MAX_CASES_PER_REQUEST = 1_000_000
MAX_WIDTH = 16_000  # pgvector's limit on a stored vector
MAX_METADATA_COLUMNS = 1_000
MAX_CELL_BYTES = 1_000_000
MAX_METADATA_BYTES = 4_000_000  # per case
MAX_KEY_BYTES = 1_000  # ids, labels and categories, which must fit a B-tree entry
MAX_NAME_BYTES = 63  # a case set's name is also the name of its view
MAX_CLASSES = 100_000
MAX_COORDINATE = 1e16  # squared and summed over MAX_WIDTH, it still fits float32
INDEXED_METADATA_COLUMNS = 16  # a filter on a later column may have to read every case
SPARSE_WIDTH = 1_000_000_000  # pgvector's limit on a sparse vector
