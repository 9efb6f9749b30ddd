-- The indexes that the runtime makes from the declarations. `columns` are those of `on_table`, joined by commas.
CREATE TABLE onefold_indexes (
    name text NOT NULL PRIMARY KEY,
    on_table text NOT NULL,
    columns text NOT NULL,
    used_at timestamptz NOT NULL
);

-- A server that was built without ICU sorts text as its database does.
DO $$ BEGIN
    CREATE COLLATION onefold_text (provider = icu, locale = 'und');
EXCEPTION WHEN feature_not_supported THEN
    EXECUTE format('CREATE COLLATION onefold_text (locale = %L)',
        (SELECT datcollate FROM pg_database WHERE datname = current_database()));
END $$;

-- The last number of each series, by a digest of what tells the series apart.
CREATE TABLE onefold_numbers (
    series text NOT NULL PRIMARY KEY,
    last bigint NOT NULL
);
