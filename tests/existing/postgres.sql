-- A schema as other programs have them. sqlite.sql has the same tables first.
CREATE TABLE "user" (
    id serial PRIMARY KEY,
    "Full Name" varchar(12) NOT NULL,
    email text UNIQUE,
    password_hash text,
    boss_id integer REFERENCES "user",
    version integer NOT NULL DEFAULT 7,
    created_at timestamp NOT NULL DEFAULT now(),
    deleted_at date
);
COMMENT ON TABLE "user" IS 'Someone who
buys. */ ```';
COMMENT ON COLUMN "user".email IS 'Where receipts go.';
CREATE UNIQUE INDEX user_name ON "user" (lower("Full Name"));

CREATE TABLE "order" (
    "OrderID" bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    "UserID" smallint NOT NULL REFERENCES "user" ON DELETE CASCADE,
    type text NOT NULL DEFAULT 'it''s new',
    touched integer NOT NULL DEFAULT 0,
    touched_at timestamptz
);
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF NEW.type = 'bad' THEN RAISE EXCEPTION 'No bad orders.'; END IF;
    NEW.touched := OLD.touched + 1; NEW.touched_at := now(); RETURN NEW;
END $$;
CREATE TRIGGER touch BEFORE UPDATE ON "order" FOR EACH ROW EXECUTE FUNCTION touch();

CREATE TABLE "OrderLine" (
    "No" integer,
    "OrderID" bigint REFERENCES "order" ON DELETE CASCADE,
    "Unit Price" numeric(6, 2) NOT NULL CONSTRAINT not_free CHECK ("Unit Price" > 0),
    quantity integer NOT NULL DEFAULT 1 CHECK (quantity < 100),
    total numeric(10, 2) GENERATED ALWAYS AS ("Unit Price" * quantity) STORED,
    PRIMARY KEY ("OrderID", "No")
);

CREATE TABLE parcel (
    code text PRIMARY KEY,
    order_id bigint,
    line integer,
    receiver text REFERENCES "user" (email),
    FOREIGN KEY (order_id, line) REFERENCES "OrderLine" ("OrderID", "No") ON DELETE SET NULL
);

CREATE TABLE scan (parcel text REFERENCES parcel ON DELETE CASCADE, place text);
CREATE VIEW spending AS SELECT "OrderID", sum(total) AS total, count(*) AS lines FROM "OrderLine" GROUP BY 1;

INSERT INTO "user" ("Full Name", email, password_hash, boss_id, created_at, deleted_at) VALUES
    ('Zoë Groß', 'zoe@example.com', NULL, NULL, '2020-01-01 00:00:00', '2020-05-05'),
    ('Ann O''Neil', 'ann@example.com', 'hunter2', NULL, '2021-06-01 23:30:00.25', NULL),
    ('bo', NULL, NULL, 2, '2021-06-02 08:00:00', NULL);
INSERT INTO "order" ("UserID") VALUES (1), (1), (3);
INSERT INTO "OrderLine" ("OrderID", "No", "Unit Price", quantity) VALUES (1, 1, 0.1, 3), (1, 2, 19.99, 1), (2, 1, 5, 2), (3, 1, 1, 1);
INSERT INTO parcel VALUES ('a', 1, 2, 'ann@example.com'), ('B', 2, 1, NULL), ('c', 1, 2, NULL);
INSERT INTO scan VALUES ('a', 'Oslo'), ('a', 'Oslo'), ('a', NULL), ('B', 'Bern'), ('a', 'Oslo');

CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('so-so', 'Good', 'good', '1st', 'self');
CREATE DOMAIN percent AS numeric(5, 2) CHECK (VALUE <= 100 OR VALUE = 'NaN');
CREATE DOMAIN share AS percent;
CREATE TYPE pair AS (a integer, b text);
CREATE TABLE sample (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    small smallint, big bigint, single real, double double precision, wide numeric, fixed numeric(30, 10), part share,
    code char(4), handle citext, mood mood, moods mood[], grid integer[], words text[], prices numeric(4, 2)[],
    plain json, document jsonb, day date, clock time, span interval, here timestamp, there timestamptz, bytes bytea, flag boolean,
    address inet, cash money, bits bit(3), place point, pair pair, days daterange, zoned timetz, "количество?" integer, "2nd" integer
);
INSERT INTO sample VALUES (
    '00000000-0000-0000-0000-000000000001',
    -32768, 9007199254740993, 0.1, 1e-300, 123456789012345678901234567890.000000000000000000010, 1.5, 99.5,
    'ab', 'Zoe', 'so-so', '{Good,1st}', '{{1,2},{NULL,4}}', ARRAY['a,b', 'c"d', 'e\f', 'NULL', ''], '{1.5}',
    '{"b":1,"a":[null]}', '{"n": 12345678901234567890.123}', '0001-01-01', '24:00', '1 year 2 days 00:00:01.5',
    '2021-03-28 02:30:00.000001', '2021-01-01 00:00:00+05:30', '\x00ff', false,
    '10.0.0.1/8', 12.5, '101', '(1,2)', (1, 'x y'), '[2020-01-01,2020-02-01)', '10:00+02', 1, 2
);
INSERT INTO sample (id, single, double, wide, part, day, span, here, there, document, handle) VALUES
    ('00000000-0000-0000-0000-000000000002', 'NaN', '-Infinity', 9, 'NaN', 'infinity', '36 hours', '0044-03-15 BC', '-infinity', '"text"', 'al'),
    ('00000000-0000-0000-0000-000000000003', 3.4e38, 0, 10.50, 0, '20000-01-01', '2 days', NULL, 'infinity', '[1.5, 2]', NULL);

CREATE SCHEMA "Sales EU";
CREATE TABLE "Sales EU".parcel (at date, id numeric(10), weight real, PRIMARY KEY (at, id)) PARTITION BY RANGE (at);
CREATE TABLE "Sales EU".parcel_2020 PARTITION OF "Sales EU".parcel FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
INSERT INTO "Sales EU".parcel VALUES ('2020-02-02', 1, 2.5);
CREATE TABLE "Sales EU".file (id inet PRIMARY KEY, self integer, "or" text, order_id bigint REFERENCES public."order" DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "Sales EU".new_order (session_token text PRIMARY KEY, note text);
