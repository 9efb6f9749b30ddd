-- * add item

CREATE TABLE "item" (
    "id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "name" TEXT NOT NULL,
    "category" TEXT NOT NULL,
    "city" TEXT NOT NULL,
    "email" TEXT NOT NULL,
    "quantity" INTEGER NOT NULL,
    "price" INTEGER NOT NULL,
    "rating" REAL NOT NULL,
    "active" INTEGER NOT NULL,
    "note" TEXT,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL
) STRICT;

-- Your own data steps go here: new tables and columns exist, and new constraints do not yet.

CREATE INDEX "item__category_name_id_ca76de55" ON "item" ("category", "name", "id");
