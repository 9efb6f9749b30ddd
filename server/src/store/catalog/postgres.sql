-- One row of JSON for each table and view. A partitioned table stands for its partitions, and has their constraints.
WITH actions (code, action) AS (
    VALUES ('a', 'NO ACTION'), ('r', 'RESTRICT'), ('c', 'CASCADE'), ('n', 'SET NULL'), ('d', 'SET DEFAULT')
)
SELECT json_strip_nulls(json_build_object(
    'schema', n.nspname,
    'name', c.relname,
    'comment', obj_description(c.oid, 'pg_class'),
    'is_view', c.relkind NOT IN ('r', 'p'),
    'is_partitioned', c.relkind = 'p',
    'rows', (SELECT sum(greatest(reltuples, 0)) FROM pg_class WHERE oid = ANY (family.oids) AND relkind <> 'p'),
    'may_enter', has_schema_privilege(n.oid, 'USAGE'),
    'lacks', ARRAY(
        SELECT p FROM unnest('{INSERT,UPDATE,DELETE}'::text[]) p
        WHERE NOT CASE p WHEN 'DELETE' THEN has_table_privilege(c.oid, p) ELSE has_any_column_privilege(c.oid, p) END
    ),
    'closed_sequences', ARRAY(
        SELECT format('%s.%I', s.relnamespace::regnamespace, s.relname)
        FROM pg_attrdef d JOIN pg_depend ON (classid, objid, refclassid) = ('pg_attrdef'::regclass, d.oid, 'pg_class'::regclass)
        JOIN pg_class s ON s.oid = refobjid
        WHERE d.adrelid = c.oid AND CASE s.relkind WHEN 'S' THEN NOT has_sequence_privilege(s.oid, 'USAGE, UPDATE') END
    ),
    'inherited_oid', CASE WHEN c.relkind = 'r' AND c.relhassubclass THEN c.oid::text END,
    'hides_rows', row_security_active(c.oid),
    'columns', (
        SELECT json_agg(json_build_object(
            'name', a.attname,
            'comment', col_description(c.oid, a.attnum),
            'declared', format_type(a.atttypid, a.atttypmod),
            'base', CASE WHEN item.typnamespace = 'pg_catalog'::regnamespace OR item.typtype = 'e' OR item.typname = 'citext'
                THEN item.typname END,
            'cast', format('%s.%I', t.typnamespace::regnamespace, t.typname),
            'modifier', greatest(a.atttypmod, below.modifier),
            'is_array', item.oid <> t.oid,
            'values', ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = item.oid ORDER BY enumsortorder),
            'nullable', NOT (a.attnotnull OR below.is_required),
            'default', CASE WHEN a.attidentity <> '' THEN 'identity' ELSE coalesce(pg_get_expr(d.adbin, c.oid), below.fallback) END,
            'is_generated', a.attgenerated <> '',
            'is_identity', a.attidentity = 'a',
            'is_closed_to_inserts', NOT has_column_privilege(c.oid, a.attnum, 'INSERT'),
            'may_read', has_column_privilege(c.oid, a.attnum, 'SELECT')
        ) ORDER BY a.attnum)
        FROM pg_attribute a
        LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
        CROSS JOIN LATERAL (
            WITH RECURSIVE chain AS (
                SELECT * FROM pg_type WHERE oid = a.atttypid
                UNION ALL SELECT base.* FROM chain JOIN pg_type base ON base.oid = chain.typbasetype
            )
            SELECT max(oid) FILTER (WHERE typtype <> 'd') AS base, max(typtypmod) AS modifier,
                bool_or(typnotnull) AS is_required, max(typdefault) COLLATE "default" AS fallback
            FROM chain
        ) below
        JOIN pg_type t ON t.oid = below.base
        JOIN pg_type item ON item.oid = coalesce((SELECT oid FROM pg_type WHERE oid = t.typelem AND typarray = t.oid), t.oid)
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    ),
    'indexes', (
        SELECT json_agg(json_build_object(
            'name', own.relname,
            'is_unique', i.indisunique,
            'is_primary', i.indisprimary,
            'columns', ARRAY(
                SELECT attname FROM unnest(i.indkey) WITH ORDINALITY k (number, place)
                JOIN pg_attribute ON (attrelid, attnum) = (c.oid, k.number)
                WHERE place <= i.indnkeyatts AND i.indexprs IS NULL AND i.indpred IS NULL AND am.amname = 'btree'
                ORDER BY place
            )
        ) ORDER BY own.relname)
        FROM pg_index i JOIN pg_class own ON own.oid = i.indexrelid JOIN pg_am am ON am.oid = own.relam
        WHERE i.indrelid = c.oid AND i.indisvalid
    ),
    'references', (
        SELECT json_agg(json_build_object(
            'columns', ARRAY(
                SELECT attname FROM unnest(k.conkey) WITH ORDINALITY u (number, place)
                JOIN pg_attribute ON (attrelid, attnum) = (k.conrelid, u.number) ORDER BY place
            ),
            'schema', (SELECT nspname FROM pg_namespace WHERE oid = far.relnamespace),
            'table', far.relname,
            'to', ARRAY(
                SELECT attname FROM unnest(k.confkey) WITH ORDINALITY u (number, place)
                JOIN pg_attribute ON (attrelid, attnum) = (k.confrelid, u.number) ORDER BY place
            ),
            -- Since version 15 it can clear just some of the columns.
            'on_delete', (SELECT action FROM actions WHERE code = k.confdeltype::text)
                || CASE WHEN to_jsonb(k) ->> 'confdelsetcols' IS NULL THEN '' ELSE ' (some)' END,
            'is_checked', k.convalidated,
            'on_update', (SELECT action FROM actions WHERE code = k.confupdtype::text)
        ) ORDER BY k.conname)
        FROM pg_constraint k JOIN pg_class far ON far.oid = coalesce(pg_partition_root(k.confrelid)::oid, k.confrelid)
        WHERE k.conrelid = ANY (family.oids) AND k.contype = 'f' AND k.conparentid = 0
    ),
    'constraints', (
        SELECT json_agg(found) FROM (
            SELECT k.conname AS name, pg_get_constraintdef(k.oid) AS definition,
                ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = k.conrelid AND attnum = ANY (k.conkey)) AS columns
            FROM pg_constraint k WHERE k.conrelid = ANY (family.oids)
            UNION ALL
            SELECT k.conname, pg_get_constraintdef(k.oid), array_agg(attname)
            FROM (
                WITH RECURSIVE typed (attname, type) AS (
                    SELECT attname, atttypid FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0
                    UNION ALL SELECT attname, typbasetype FROM typed JOIN pg_type ON oid = type AND typtype = 'd'
                )
                SELECT * FROM typed
            ) typed JOIN pg_constraint k ON k.contypid = type AND type <> 0 GROUP BY k.conname, k.oid
            UNION ALL
            SELECT own.relname, 'UNIQUE ' || substring(pg_get_indexdef(i.indexrelid) FROM ' USING \w+ (.*)'), '{}'
            FROM pg_index i JOIN pg_class own ON own.oid = i.indexrelid WHERE i.indrelid = ANY (family.oids) AND i.indisunique
        ) found
    ),
    'triggers', (
        SELECT json_agg(found) FROM (
            SELECT g.tgname AS name, pg_get_triggerdef(g.oid) || ' ' || f.prosrc AS body, concat(
                CASE WHEN g.tgtype & 4 > 0 THEN 'INSERT ' END,
                CASE WHEN g.tgtype & 8 > 0 THEN 'DELETE ' END,
                CASE WHEN g.tgtype & 16 > 0 THEN 'UPDATE' END
            ) AS events
            FROM pg_trigger g JOIN pg_proc f ON f.oid = g.tgfoid
            WHERE g.tgrelid = ANY (family.oids) AND NOT g.tgisinternal AND g.tgenabled <> 'D'
            UNION ALL
            SELECT rulename, pg_get_ruledef(oid), ('{SELECT,UPDATE,INSERT,DELETE}'::text[])[ev_type::text::integer]
            FROM pg_rewrite WHERE ev_class = c.oid AND ev_type <> '1' AND ev_enabled <> 'D'
        ) found
    )
))::text
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
CROSS JOIN LATERAL (SELECT ARRAY(SELECT c.oid UNION SELECT relid::oid FROM pg_partition_tree(c.oid)) AS oids) family
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
    AND n.nspname !~ '^pg_' AND n.nspname NOT IN ('information_schema', $1) AND c.relname !~ '^onefold_'
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
ORDER BY n.nspname, c.relname
