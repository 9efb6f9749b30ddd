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
CREATE TABLE "book__new" (
    "id" BLOB NOT NULL,
    "title" TEXT NOT NULL,
    "shelf_mark" TEXT NOT NULL,
    "_fold_shelf_mark" TEXT,
    "author_id" INTEGER NOT NULL,
    "translated_by" INTEGER,
    "edition" INTEGER NOT NULL,
    "loans" INTEGER NOT NULL,
    "barcode" INTEGER,
    "weight" REAL,
    "cost" INTEGER,
    "restricted" INTEGER NOT NULL,
    "acquired_on" TEXT NOT NULL,
    "checked_at" TEXT NOT NULL,
    "type" TEXT,
    "subjects" TEXT NOT NULL,
    "size" TEXT,
    "extra" TEXT,
    "cover" TEXT,
    "availability" TEXT NOT NULL,
    "added_by" TEXT NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    "deleted_at" TEXT,
    CONSTRAINT "book___108b9c0c" PRIMARY KEY ("id"),
    CONSTRAINT "book__author_id_61ef6993" FOREIGN KEY ("author_id") REFERENCES "author" ("id") DEFERRABLE INITIALLY DEFERRED,
    CONSTRAINT "book__translated_by_f975f1c8" FOREIGN KEY ("translated_by") REFERENCES "author" ("id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
INSERT INTO "book__new" ("id", "title", "shelf_mark", "_fold_shelf_mark", "author_id", "translated_by", "edition", "loans", "barcode", "weight", "cost", "restricted", "acquired_on", "checked_at", "type", "subjects", "size", "extra", "cover", "availability", "added_by", "version", "created_at", "updated_at", "deleted_at")
SELECT "id", "title", "shelf_mark", NULL, "author_id", "translated_by", "edition", 0, "barcode", "weight", "cost", "restricted", "acquired_on", "checked_at", CASE "type" WHEN 'paper' THEN 'paperback' ELSE "type" END, "subjects", "size", "extra", "cover", "availability", "added_by", "version", "created_at", "updated_at", "deleted_at" FROM "book";
DROP TABLE "book";
ALTER TABLE "book__new" RENAME TO "book";

-- Your own data steps go here: new tables and columns exist, and new constraints do not yet.

-- fold: book.shelf_mark
-- check: These book records share their shelf_mark, which must be unique
SELECT CASE WHEN "id" IS NOT NULL THEN lower(substr(hex("id"), 1, 8) || '-' || substr(hex("id"), 9, 4) || '-' || substr(hex("id"), 13, 4) || '-' || substr(hex("id"), 17, 4) || '-' || substr(hex("id"), 21, 12)) END FROM "book" WHERE "deleted_at" IS NULL AND ("_fold_shelf_mark") IN (SELECT "_fold_shelf_mark" FROM "book" WHERE "deleted_at" IS NULL GROUP BY "_fold_shelf_mark" HAVING count(*) > 1) ORDER BY "id";
CREATE UNIQUE INDEX "book__fold_shelf_mark_33931f58" ON "book" ("_fold_shelf_mark") WHERE "deleted_at" IS NULL;
CREATE UNIQUE INDEX "book__author_id_name_edition_6d68ccd5" ON "book" ("author_id", "title", "edition") WHERE "deleted_at" IS NULL;
CREATE INDEX "book__acquired_on_id_5da0f9d5" ON "book" ("acquired_on", "id");
CREATE INDEX "book__author_id_id_7ca903dd" ON "book" ("author_id", "id");
CREATE INDEX "book__translated_by_id_114bf945" ON "book" ("translated_by", "id");
