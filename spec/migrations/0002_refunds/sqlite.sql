-- * add invoice.number
-- * add invoice.settlement
-- * add invoice.refunded
-- * add unique key on invoice (number)

CREATE TABLE "invoice__new" (
    "invoice_id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "customer_id" INTEGER NOT NULL,
    "invoice_date" TEXT NOT NULL,
    "billing_address" TEXT,
    "billing_city" TEXT,
    "billing_state" TEXT,
    "billing_country" TEXT,
    "billing_postal_code" TEXT,
    "total" INTEGER NOT NULL,
    "number" INTEGER NOT NULL,
    "settlement" TEXT NOT NULL,
    "refunded" INTEGER,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    "deleted_at" TEXT,
    CONSTRAINT "invoice__customer_id_871ef800" FOREIGN KEY ("customer_id") REFERENCES "customer" ("customer_id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
INSERT INTO sqlite_sequence (name, seq) SELECT 'invoice__new', seq FROM sqlite_sequence WHERE name = 'invoice';
INSERT INTO "invoice__new" ("invoice_id", "customer_id", "invoice_date", "billing_address", "billing_city", "billing_state", "billing_country", "billing_postal_code", "total", "number", "settlement", "refunded", "version", "created_at", "updated_at", "deleted_at")
SELECT "invoice_id", "customer_id", "invoice_date", "billing_address", "billing_city", "billing_state", "billing_country", "billing_postal_code", "total", 0, 'paid', NULL, "version", "created_at", "updated_at", "deleted_at" FROM "invoice";
DROP TABLE "invoice";
ALTER TABLE "invoice__new" RENAME TO "invoice";
UPDATE "invoice" SET "number" = places._number FROM (
    SELECT "invoice_id", max("number") OVER () + row_number() OVER (ORDER BY "number" <> 0, "created_at", "invoice_id") AS _number FROM "invoice"
) AS places WHERE "invoice"."invoice_id" = places."invoice_id" AND "invoice"."number" = 0;

-- Your own data steps go here: new tables and columns exist, and new constraints do not yet.

-- check: These invoice records share their number, which must be unique
SELECT CAST("invoice_id" AS text) FROM "invoice" WHERE "deleted_at" IS NULL AND ("number") IN (SELECT "number" FROM "invoice" WHERE "deleted_at" IS NULL GROUP BY "number" HAVING count(*) > 1) ORDER BY "invoice_id";
CREATE UNIQUE INDEX "invoice__number_0db8a3fd" ON "invoice" ("number") WHERE "deleted_at" IS NULL;
CREATE INDEX "invoice__invoice_date_invoice_id_502e0d52" ON "invoice" ("invoice_date", "invoice_id");
CREATE INDEX "invoice__customer_id_invoice_id_6cca0735" ON "invoice" ("customer_id", "invoice_id");
