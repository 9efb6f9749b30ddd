-- * add accession
-- * add book
-- * add placing
-- * add preference
-- * add reply
-- * add room
-- * add supplier
-- * add wish
-- * add writer

CREATE TABLE "accession" (
    "id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "line" TEXT NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL
) STRICT;
CREATE TABLE "book" (
    "id" BLOB NOT NULL,
    "name" TEXT NOT NULL,
    "shelf_mark" TEXT NOT NULL,
    "author_id" INTEGER NOT NULL,
    "translated_by" INTEGER,
    "edition" INTEGER NOT NULL,
    "old_loans" INTEGER NOT NULL,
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
    CONSTRAINT "book__author_id_61ef6993" FOREIGN KEY ("author_id") REFERENCES "writer" ("id") DEFERRABLE INITIALLY DEFERRED,
    CONSTRAINT "book__translated_by_f975f1c8" FOREIGN KEY ("translated_by") REFERENCES "writer" ("id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
CREATE TABLE "placing" (
    "room_id" TEXT NOT NULL,
    "book_id" BLOB NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    CONSTRAINT "placing___a5e3faa6" PRIMARY KEY ("room_id", "book_id"),
    CONSTRAINT "placing__room_id_5fce395b" FOREIGN KEY ("room_id") REFERENCES "room" ("code") DEFERRABLE INITIALLY DEFERRED,
    CONSTRAINT "placing__book_id_6d209426" FOREIGN KEY ("book_id") REFERENCES "book" ("id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
CREATE TABLE "preference" (
    "user_id" BLOB NOT NULL,
    "large_print" INTEGER NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    CONSTRAINT "preference___3491c6f4" PRIMARY KEY ("user_id"),
    CONSTRAINT "preference__user_id_a29ba0d1" FOREIGN KEY ("user_id") REFERENCES "onefold_user" ("id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
CREATE TABLE "reply" (
    "id" BLOB NOT NULL,
    "wish_id" INTEGER NOT NULL,
    "body" TEXT NOT NULL,
    "closing" INTEGER NOT NULL,
    "tenant_id" BLOB NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    CONSTRAINT "reply___eba73b07" PRIMARY KEY ("id"),
    CONSTRAINT "reply__tenant_id_wish_id_a084f69b" FOREIGN KEY ("tenant_id", "wish_id") REFERENCES "wish" ("tenant_id", "id") DEFERRABLE INITIALLY DEFERRED,
    CONSTRAINT "reply__tenant_id_b44ac4c8" FOREIGN KEY ("tenant_id") REFERENCES "onefold_tenant" ("id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
CREATE TABLE "room" (
    "code" TEXT NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    CONSTRAINT "room___e0fc9c03" PRIMARY KEY ("code")
) STRICT;
CREATE TABLE "supplier" (
    "id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "name" TEXT NOT NULL,
    "account" TEXT NOT NULL,
    "password" TEXT,
    "tenant_id" BLOB NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    CONSTRAINT "supplier__tenant_id_3cf7b450" FOREIGN KEY ("tenant_id") REFERENCES "onefold_tenant" ("id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
CREATE TABLE "wish" (
    "id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "title" TEXT NOT NULL,
    "granted" INTEGER NOT NULL,
    "granted_on" TEXT,
    "reader_id" BLOB NOT NULL,
    "tenant_id" BLOB NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    "deleted_at" TEXT,
    CONSTRAINT "wish__reader_id_dfa74bea" FOREIGN KEY ("reader_id") REFERENCES "onefold_user" ("id") DEFERRABLE INITIALLY DEFERRED,
    CONSTRAINT "wish__tenant_id_f46f6279" FOREIGN KEY ("tenant_id") REFERENCES "onefold_tenant" ("id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
CREATE TABLE "writer" (
    "id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "name" TEXT NOT NULL,
    "born" TEXT,
    "email" TEXT,
    "page" TEXT,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL
) STRICT;

-- Your own data steps go here: new tables and columns exist, and new constraints do not yet.

CREATE UNIQUE INDEX "book__shelf_mark_065cc6df" ON "book" ("shelf_mark") WHERE "deleted_at" IS NULL;
CREATE UNIQUE INDEX "book__author_id_name_edition_6d68ccd5" ON "book" ("author_id", "name", "edition") WHERE "deleted_at" IS NULL;
CREATE INDEX "book__acquired_on_id_5da0f9d5" ON "book" ("acquired_on", "id");
CREATE INDEX "book__author_id_id_7ca903dd" ON "book" ("author_id", "id");
CREATE INDEX "book__translated_by_id_114bf945" ON "book" ("translated_by", "id");
CREATE INDEX "placing__book_id_room_id_c96c84a7" ON "placing" ("book_id", "room_id");
CREATE UNIQUE INDEX "reply__tenant_id_id_0fb0855c" ON "reply" ("tenant_id", "id");
CREATE INDEX "reply__wish_id_id_0f185602" ON "reply" ("wish_id", "id");
CREATE UNIQUE INDEX "supplier__tenant_id_id_f762ac4d" ON "supplier" ("tenant_id", "id");
CREATE UNIQUE INDEX "wish__tenant_id_id_61e995af" ON "wish" ("tenant_id", "id");
CREATE UNIQUE INDEX "wish__tenant_id_title_92883fb6" ON "wish" ("tenant_id", "title") WHERE "deleted_at" IS NULL;
CREATE INDEX "wish__reader_id_id_4b26548d" ON "wish" ("reader_id", "id");
CREATE INDEX "writer__born_name_id_fdc70c7c" ON "writer" ("born", "name", "id");
