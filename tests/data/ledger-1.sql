-- A ledger as format 1 wrote it. Every later release must open it, so it is never edited.
BEGIN TRANSACTION;
CREATE TABLE events (time REAL NOT NULL, pool TEXT, number INTEGER, kind TEXT, text TEXT);
INSERT INTO "events" VALUES(18.0,'a',3,'failed','failed: preempted');
CREATE TABLE lives (
        pool TEXT, number INTEGER, api TEXT, zone TEXT, began REAL, billed INTEGER, created REAL,
        chips INTEGER, powered REAL, booted REAL, ended REAL,
        PRIMARY KEY (pool, number, api, zone, began, billed)
    );
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "notes" VALUES('throttle','{"accepted":[[15.0,90]],"learned":90,"throttled_at":16.0,"strikes":1,"not_before":17.0}');
CREATE TABLE places (api TEXT, zone TEXT, PRIMARY KEY (api, zone));
INSERT INTO "places" VALUES('tpu','us-east5-b');
CREATE TABLE pools (name TEXT PRIMARY KEY, record TEXT NOT NULL);
INSERT INTO "pools" VALUES('a','{"cooling_until":14.0,"cooling":"stockout","paused":"denied","paused_revision":"abc","boot_failures":2,"avoided":["us-east5-a"]}');
CREATE TABLE slices (pool TEXT, number INTEGER, record TEXT NOT NULL, PRIMARY KEY (pool, number));
INSERT INTO "slices" VALUES('a',3,'{"place":["tpu","us-east5-b"],"attempt":{"wanted_at":1.0,"for_job":true,"abandoned_at":2.0,"place":["tpu","us-east5-b"],"placed_at":3.0,"orders":4,"not_before":5.0,"refusals":[{"zone":"us-east5-a","fault":{"cause":"quota","message":"Limit: 8","retry_after":2.5,"chip_limit":8}}],"granted_at":6.0,"registered":true,"up":true},"call":{"verb":"create","sent_at":7.0,"tries":2,"operations":["projects/p/locations/z/operations/o"],"fault":null,"accepted":true},"spoiled":"old","failed":"preempted","quiet_at":8.0,"released":true,"orphaned_at":9.0,"repairing_at":10.0,"runs":[{"job":"7_2","restarts":1}],"casualties":[{"run":{"job":"7_2","restarts":1},"reason":"preempted","until":11.0,"revive":true,"noticed_at":12.0}],"drains":[["a-3-1","bad fan"]]}');
INSERT INTO "slices" VALUES('a',4,'{"place":["tpu","us-east5-b"],"call":{"verb":"delete","sent_at":13.0}}');
CREATE TABLE uses (
        pool TEXT, number INTEGER, job INTEGER, began REAL, user TEXT, account TEXT, ran INTEGER, ended REAL,
        PRIMARY KEY (pool, number, job, began)
    );
CREATE INDEX events_by_slice ON events (pool, number, time);
CREATE INDEX lives_by_end ON lives (ended);
CREATE INDEX uses_by_end ON uses (ended);
COMMIT;
PRAGMA user_version = 1;
