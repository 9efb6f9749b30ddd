-- The indexes that the runtime makes from the declarations. `columns` are those of `on_table`, joined by commas.
CREATE TABLE onefold_indexes (
    name TEXT NOT NULL PRIMARY KEY,
    on_table TEXT NOT NULL,
    columns TEXT NOT NULL,
    used_at TEXT NOT NULL
) STRICT;

-- The last number of each series, by a digest of what tells the series apart.
CREATE TABLE onefold_numbers (
    series TEXT NOT NULL PRIMARY KEY,
    last INTEGER NOT NULL
) STRICT;
