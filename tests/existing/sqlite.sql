-- A schema as other programs have them. postgres.sql has the same tables first.
CREATE TABLE user (
    id INTEGER PRIMARY KEY,
    "Full Name" VARCHAR(12) NOT NULL,
    email TEXT UNIQUE,
    password_hash TEXT,
    boss_id INTEGER REFERENCES USER,
    version INTEGER NOT NULL DEFAULT 7,
    created_at DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP,
    deleted_at DATE
);
CREATE UNIQUE INDEX user_name ON user (lower("Full Name"));

CREATE TABLE "order" (
    OrderID INTEGER PRIMARY KEY AUTOINCREMENT,
    UserID SMALLINT NOT NULL REFERENCES user (ID) ON DELETE CASCADE,
    type TEXT NOT NULL DEFAULT 'it''s new',
    touched INTEGER NOT NULL DEFAULT 0,
    touched_at TIMESTAMP
);
CREATE TRIGGER touch AFTER UPDATE OF UserID, type ON "order" BEGIN
    SELECT RAISE(ROLLBACK, 'No bad orders.') WHERE NEW.type = 'bad';
    UPDATE "order" SET touched = OLD.touched + 1, touched_at = datetime('now', 'subsec') WHERE OrderID = NEW.OrderID;
END;

CREATE TABLE OrderLine (
    No INTEGER,
    OrderID INTEGER REFERENCES "order" ON DELETE CASCADE,
    [Unit Price] NUMERIC(6, 2) NOT NULL CONSTRAINT not_free CHECK ([Unit Price] > 0),
    quantity INTEGER NOT NULL DEFAULT 1 CHECK (quantity < 100),
    total NUMERIC(10, 2) GENERATED ALWAYS AS ([Unit Price] * quantity),
    PRIMARY KEY (OrderID, No)
) WITHOUT ROWID;

CREATE TABLE parcel (
    code TEXT PRIMARY KEY,
    order_id INTEGER,
    line INTEGER,
    receiver TEXT REFERENCES user (email),
    FOREIGN KEY (order_id, line) REFERENCES OrderLine ON DELETE SET NULL
);

CREATE TABLE scan (parcel TEXT REFERENCES parcel ON DELETE CASCADE, place TEXT);
CREATE VIEW spending AS SELECT OrderID, sum(total) AS total, count(*) AS lines FROM OrderLine GROUP BY 1;

INSERT INTO user ("Full Name", email, password_hash, boss_id, created_at, deleted_at) VALUES
    ('Zoë Groß', 'zoe@example.com', NULL, NULL, '2020-01-01 00:00:00', '2020-05-05'),
    ('Ann O''Neil', 'ann@example.com', 'hunter2', NULL, '2021-06-01 23:30:00.25', NULL),
    ('bo', NULL, NULL, 2, '2021-06-02 08:00:00', NULL);
INSERT INTO "order" (UserID) VALUES (1), (1), (3);
INSERT INTO OrderLine (OrderID, No, [Unit Price], quantity) VALUES (1, 1, 0.1, 3), (1, 2, 19.99, 1), (2, 1, 5, 2), (3, 1, 1, 1);
INSERT INTO parcel VALUES ('a', 1, 2, 'ann@example.com'), ('B', 2, 1, NULL), ('c', 1, 2, NULL);
INSERT INTO scan VALUES ('a', 'Oslo'), ('a', 'Oslo'), ('a', NULL), ('B', 'Bern'), ('a', 'Oslo');

CREATE TABLE sample (
    id UUID PRIMARY KEY,
    big BIGINT, double DOUBLE, wide NUMERIC, part DECIMAL(5, 2), flag BOOLEAN, day DATE, here DATETIME, there DATETIME,
    millis DATETIME, document JSON, bytes BLOB, loose, "количество?" INTEGER, "2nd" INTEGER
);
INSERT INTO sample VALUES
    ('00000000-0000-0000-0000-000000000001', 9007199254740993, 1e-300, 0.1, 99.5, 'f', '0001-01-01', '2021-03-28 02:30:00.000001',
     '2021-01-01T00:00:00.000Z', 1609459200123, '{"n": 12345678901234567890.123}', x'00ff', 'x', 1, 2),
    ('00000000-0000-0000-0000-000000000002', '', 'n/a', 9, 'free', 'maybe', 'soon', 'never', NULL, 1609459200000, '{broken', NULL, NULL, 1.5, NULL),
    ('00000000-0000-0000-0000-000000000003', -1, 0, 10.5, 0, 't', NULL, NULL, '2020-12-31T23:59:59.500Z', NULL, '[1.5,2]', NULL, 'y', NULL, NULL);

CREATE TABLE gone (id INTEGER);
CREATE VIEW broken AS SELECT * FROM gone;
DROP TABLE gone;
