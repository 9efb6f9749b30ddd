-- * add album
-- * add artist
-- * add attachment
-- * add comment
-- * add customer
-- * add employee
-- * add genre
-- * add integration
-- * add invoice
-- * add invoice_line
-- * add media_type
-- * add playlist
-- * add playlist_track
-- * add ticket
-- * add track

CREATE TABLE "album" (
    "album_id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "title" TEXT NOT NULL,
    "artist_id" INTEGER NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    "deleted_at" TEXT,
    CONSTRAINT "album__artist_id_6734b263" FOREIGN KEY ("artist_id") REFERENCES "artist" ("artist_id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
CREATE TABLE "artist" (
    "artist_id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "name" TEXT NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    "deleted_at" TEXT
) STRICT;
CREATE TABLE "attachment" (
    "id" BLOB NOT NULL,
    "ticket_id" BLOB NOT NULL,
    "file" TEXT NOT NULL,
    "tenant_id" BLOB NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    "deleted_at" TEXT,
    CONSTRAINT "attachment___f462112b" PRIMARY KEY ("id"),
    CONSTRAINT "attachment__tenant_id_ticket_id_c06b5b13" FOREIGN KEY ("tenant_id", "ticket_id") REFERENCES "ticket" ("tenant_id", "id") DEFERRABLE INITIALLY DEFERRED,
    CONSTRAINT "attachment__tenant_id_0a264a4e" FOREIGN KEY ("tenant_id") REFERENCES "onefold_tenant" ("id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
CREATE TABLE "comment" (
    "id" BLOB NOT NULL,
    "ticket_id" BLOB NOT NULL,
    "body" TEXT NOT NULL,
    "internal" INTEGER NOT NULL,
    "author_id" BLOB NOT NULL,
    "tenant_id" BLOB NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    "deleted_at" TEXT,
    CONSTRAINT "comment___99e42ccf" PRIMARY KEY ("id"),
    CONSTRAINT "comment__tenant_id_ticket_id_f423d4c9" FOREIGN KEY ("tenant_id", "ticket_id") REFERENCES "ticket" ("tenant_id", "id") DEFERRABLE INITIALLY DEFERRED,
    CONSTRAINT "comment__author_id_cbb614f0" FOREIGN KEY ("author_id") REFERENCES "onefold_user" ("id") DEFERRABLE INITIALLY DEFERRED,
    CONSTRAINT "comment__tenant_id_3443cb2a" FOREIGN KEY ("tenant_id") REFERENCES "onefold_tenant" ("id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
CREATE TABLE "customer" (
    "customer_id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "first_name" TEXT NOT NULL,
    "last_name" TEXT NOT NULL,
    "company" TEXT,
    "address" TEXT,
    "city" TEXT,
    "state" TEXT,
    "country" TEXT,
    "postal_code" TEXT,
    "phone" TEXT,
    "fax" TEXT,
    "email" TEXT NOT NULL,
    "_fold_email" TEXT,
    "support_rep_id" INTEGER,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    "deleted_at" TEXT,
    CONSTRAINT "customer__support_rep_id_b9c1b275" FOREIGN KEY ("support_rep_id") REFERENCES "employee" ("employee_id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
CREATE TABLE "employee" (
    "employee_id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "last_name" TEXT NOT NULL,
    "first_name" TEXT NOT NULL,
    "title" TEXT,
    "reports_to" INTEGER,
    "birth_date" TEXT,
    "hire_date" TEXT,
    "address" TEXT,
    "city" TEXT,
    "state" TEXT,
    "country" TEXT,
    "postal_code" TEXT,
    "phone" TEXT,
    "fax" TEXT,
    "email" TEXT,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    "deleted_at" TEXT,
    CONSTRAINT "employee__reports_to_a6a95a12" FOREIGN KEY ("reports_to") REFERENCES "employee" ("employee_id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
CREATE TABLE "genre" (
    "genre_id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "name" TEXT NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    "deleted_at" TEXT
) STRICT;
CREATE TABLE "integration" (
    "id" BLOB NOT NULL,
    "name" TEXT NOT NULL,
    "_fold_name" TEXT,
    "url" TEXT NOT NULL,
    "api_key" TEXT,
    "tenant_id" BLOB NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    CONSTRAINT "integration___0b9aeff4" PRIMARY KEY ("id"),
    CONSTRAINT "integration__tenant_id_0ced67c2" FOREIGN KEY ("tenant_id") REFERENCES "onefold_tenant" ("id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
CREATE TABLE "invoice" (
    "invoice_id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "customer_id" INTEGER NOT NULL,
    "invoice_date" TEXT NOT NULL,
    "billing_address" TEXT,
    "billing_city" TEXT,
    "billing_state" TEXT,
    "billing_country" TEXT,
    "billing_postal_code" TEXT,
    "total" INTEGER NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    "deleted_at" TEXT,
    CONSTRAINT "invoice__customer_id_871ef800" FOREIGN KEY ("customer_id") REFERENCES "customer" ("customer_id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
CREATE TABLE "invoice_line" (
    "invoice_line_id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "invoice_id" INTEGER NOT NULL,
    "track_id" INTEGER NOT NULL,
    "unit_price" INTEGER NOT NULL,
    "quantity" INTEGER NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    "deleted_at" TEXT,
    CONSTRAINT "invoice_line__invoice_id_d67073ea" FOREIGN KEY ("invoice_id") REFERENCES "invoice" ("invoice_id") DEFERRABLE INITIALLY DEFERRED,
    CONSTRAINT "invoice_line__track_id_b017b447" FOREIGN KEY ("track_id") REFERENCES "track" ("track_id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
CREATE TABLE "media_type" (
    "media_type_id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "name" TEXT NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    "deleted_at" TEXT
) STRICT;
CREATE TABLE "playlist" (
    "playlist_id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "name" TEXT NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    "deleted_at" TEXT
) STRICT;
CREATE TABLE "playlist_track" (
    "playlist_id" INTEGER NOT NULL,
    "track_id" INTEGER NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    CONSTRAINT "playlist_track___a0df6402" PRIMARY KEY ("playlist_id", "track_id"),
    CONSTRAINT "playlist_track__playlist_id_dca893b9" FOREIGN KEY ("playlist_id") REFERENCES "playlist" ("playlist_id") DEFERRABLE INITIALLY DEFERRED,
    CONSTRAINT "playlist_track__track_id_d3dcd026" FOREIGN KEY ("track_id") REFERENCES "track" ("track_id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
CREATE TABLE "ticket" (
    "id" BLOB NOT NULL,
    "subject" TEXT NOT NULL,
    "body" TEXT,
    "status" TEXT NOT NULL,
    "priority" TEXT NOT NULL,
    "requester_id" BLOB NOT NULL,
    "assignee_id" BLOB,
    "internal_note" TEXT,
    "tenant_id" BLOB NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    "deleted_at" TEXT,
    CONSTRAINT "ticket___001e1932" PRIMARY KEY ("id"),
    CONSTRAINT "ticket__requester_id_4e0e7668" FOREIGN KEY ("requester_id") REFERENCES "onefold_user" ("id") DEFERRABLE INITIALLY DEFERRED,
    CONSTRAINT "ticket__assignee_id_156cc3d7" FOREIGN KEY ("assignee_id") REFERENCES "onefold_user" ("id") DEFERRABLE INITIALLY DEFERRED,
    CONSTRAINT "ticket__tenant_id_7133f43e" FOREIGN KEY ("tenant_id") REFERENCES "onefold_tenant" ("id") DEFERRABLE INITIALLY DEFERRED
) STRICT;
CREATE TABLE "track" (
    "track_id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "name" TEXT NOT NULL,
    "album_id" INTEGER,
    "media_type_id" INTEGER NOT NULL,
    "genre_id" INTEGER,
    "composer" TEXT,
    "milliseconds" INTEGER NOT NULL,
    "bytes" INTEGER,
    "unit_price" INTEGER NOT NULL,
    "version" INTEGER NOT NULL,
    "created_at" TEXT NOT NULL,
    "updated_at" TEXT NOT NULL,
    "deleted_at" TEXT,
    CONSTRAINT "track__album_id_4766a6d3" FOREIGN KEY ("album_id") REFERENCES "album" ("album_id") DEFERRABLE INITIALLY DEFERRED,
    CONSTRAINT "track__media_type_id_67c1303e" FOREIGN KEY ("media_type_id") REFERENCES "media_type" ("media_type_id") DEFERRABLE INITIALLY DEFERRED,
    CONSTRAINT "track__genre_id_3a01e4f7" FOREIGN KEY ("genre_id") REFERENCES "genre" ("genre_id") DEFERRABLE INITIALLY DEFERRED
) STRICT;

-- Your own data steps go here: new tables and columns exist, and new constraints do not yet.

CREATE INDEX "album__artist_id_album_id_198b4e50" ON "album" ("artist_id", "album_id");
CREATE INDEX "artist__name_artist_id_ecae398b" ON "artist" ("name", "artist_id");
CREATE UNIQUE INDEX "attachment__tenant_id_id_258dfd69" ON "attachment" ("tenant_id", "id");
CREATE INDEX "attachment__ticket_id_id_8d252918" ON "attachment" ("ticket_id", "id");
CREATE UNIQUE INDEX "comment__tenant_id_id_9efcbff3" ON "comment" ("tenant_id", "id");
CREATE INDEX "comment__ticket_id_id_84411afd" ON "comment" ("ticket_id", "id");
CREATE INDEX "comment__author_id_id_e7cfa381" ON "comment" ("author_id", "id");
CREATE UNIQUE INDEX "customer__fold_email_ec42ce97" ON "customer" ("_fold_email") WHERE "deleted_at" IS NULL;
CREATE INDEX "customer__support_rep_id_customer_id_f0f9ec1a" ON "customer" ("support_rep_id", "customer_id");
CREATE INDEX "employee__reports_to_employee_id_a4375844" ON "employee" ("reports_to", "employee_id");
CREATE UNIQUE INDEX "integration__tenant_id_id_686d0f08" ON "integration" ("tenant_id", "id");
CREATE UNIQUE INDEX "integration__tenant_id_fold_name_1ba55cd0" ON "integration" ("tenant_id", "_fold_name");
CREATE INDEX "invoice__invoice_date_invoice_id_502e0d52" ON "invoice" ("invoice_date", "invoice_id");
CREATE INDEX "invoice__customer_id_invoice_id_6cca0735" ON "invoice" ("customer_id", "invoice_id");
CREATE INDEX "invoice_line__invoice_id_invoice_line_id_7f20843a" ON "invoice_line" ("invoice_id", "invoice_line_id");
CREATE INDEX "invoice_line__track_id_invoice_line_id_52c2e804" ON "invoice_line" ("track_id", "invoice_line_id");
CREATE INDEX "playlist_track__track_id_playlist_id_b9767aee" ON "playlist_track" ("track_id", "playlist_id");
CREATE UNIQUE INDEX "ticket__tenant_id_id_55de52bd" ON "ticket" ("tenant_id", "id");
CREATE INDEX "ticket__tenant_id_status_id_e849d79d" ON "ticket" ("tenant_id", "status", "id");
CREATE INDEX "ticket__requester_id_id_6545254f" ON "ticket" ("requester_id", "id");
CREATE INDEX "ticket__assignee_id_id_e7666d3e" ON "ticket" ("assignee_id", "id");
CREATE INDEX "track__name_track_id_538ea464" ON "track" ("name", "track_id");
CREATE INDEX "track__album_id_track_id_bd382bb6" ON "track" ("album_id", "track_id");
CREATE INDEX "track__media_type_id_track_id_5e10b462" ON "track" ("media_type_id", "track_id");
CREATE INDEX "track__genre_id_track_id_8868e9d0" ON "track" ("genre_id", "track_id");
