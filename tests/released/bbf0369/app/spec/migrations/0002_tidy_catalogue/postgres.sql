-- * rename writer to author
-- * rename book.name to title
-- * add book.loans
-- * change book.type from enum(hardback, paper) to enum(hardback, paperback)
-- * remove book.old_loans
-- * remove unique key on book (shelf_mark)
-- * add unique key on book (_fold_shelf_mark)

ALTER TABLE "writer" RENAME TO "author";
DROP INDEX "book__shelf_mark_065cc6df";
ALTER TABLE "book" RENAME COLUMN "name" TO "title";
ALTER TABLE "book" DROP COLUMN "old_loans";
ALTER TABLE "book" ADD COLUMN "_fold_shelf_mark" text COLLATE "C";
ALTER TABLE "book" ADD COLUMN "loans" bigint NOT NULL DEFAULT 0;
ALTER TABLE "book" ALTER COLUMN "loans" DROP DEFAULT;
ALTER TABLE "book" ALTER COLUMN "type" TYPE text COLLATE "C" USING CASE "type" WHEN 'paper' THEN 'paperback' ELSE "type" END;

-- Your own data steps go here: new tables and columns exist, and new constraints do not yet.

-- fold: book.shelf_mark
-- check: These book records share their shelf_mark, which must be unique
SELECT CAST("id" AS text) FROM "book" WHERE "deleted_at" IS NULL AND ("_fold_shelf_mark") IN (SELECT "_fold_shelf_mark" FROM "book" WHERE "deleted_at" IS NULL GROUP BY "_fold_shelf_mark" HAVING count(*) > 1) ORDER BY "id";
CREATE UNIQUE INDEX "book__fold_shelf_mark_33931f58" ON "book" ("_fold_shelf_mark") WHERE "deleted_at" IS NULL;
