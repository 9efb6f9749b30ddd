-- * add invoice.number
-- * add invoice.settlement
-- * add invoice.refunded
-- * add unique key on invoice (number)

ALTER TABLE "invoice" ADD COLUMN "number" bigint NOT NULL DEFAULT 0;
ALTER TABLE "invoice" ALTER COLUMN "number" DROP DEFAULT;
ALTER TABLE "invoice" ADD COLUMN "settlement" text COLLATE "C" NOT NULL DEFAULT 'paid';
ALTER TABLE "invoice" ALTER COLUMN "settlement" DROP DEFAULT;
ALTER TABLE "invoice" ADD COLUMN "refunded" bigint;
UPDATE "invoice" SET "number" = places._number FROM (
    SELECT "invoice_id", max("number") OVER () + row_number() OVER (ORDER BY "number" <> 0, "created_at", "invoice_id") AS _number FROM "invoice"
) AS places WHERE "invoice"."invoice_id" = places."invoice_id" AND "invoice"."number" = 0;

-- Your own data steps go here: new tables and columns exist, and new constraints do not yet.

-- check: These invoice records share their number, which must be unique
SELECT CAST("invoice_id" AS text) FROM "invoice" WHERE "deleted_at" IS NULL AND ("number") IN (SELECT "number" FROM "invoice" WHERE "deleted_at" IS NULL GROUP BY "number" HAVING count(*) > 1) ORDER BY "invoice_id";
CREATE UNIQUE INDEX "invoice__number_0db8a3fd" ON "invoice" ("number") WHERE "deleted_at" IS NULL;
