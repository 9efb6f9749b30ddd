-- * add document
-- * add line
-- * add memo

CREATE TABLE "document" (
    "id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "content" TEXT NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL
) STRICT;
CREATE TABLE "line" (
    "id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "item_id" INTEGER NOT NULL,
    "quantity" INTEGER NOT NULL,
    "remark" TEXT NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    CONSTRAINT "line__item_id_bbdbbd66" FOREIGN KEY ("item_id") REFERENCES "item" ("id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
CREATE TABLE "memo" (
    "id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "topic" TEXT NOT NULL,
    "body" TEXT NOT NULL,
    "amount" INTEGER NOT NULL,
    "private" INTEGER NOT NULL,
    "author_id" BLOB NOT NULL,
    "tenant_id" BLOB NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    CONSTRAINT "memo__tenant_id_853d3dd1" FOREIGN KEY ("tenant_id") REFERENCES "onefold_tenant" ("id") DEFERRABLE INITIALLY DEFERRED
) STRICT;

-- Your own data steps go here: new tables and columns exist, and new constraints do not yet.

CREATE INDEX "line__item_id_id_020f1f13" ON "line" ("item_id", "id");
CREATE UNIQUE INDEX "memo__tenant_id_id_97deeb93" ON "memo" ("tenant_id", "id");
