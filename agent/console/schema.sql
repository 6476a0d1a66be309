-- Format 1 of the console's database. Times are seconds since 1970.

CREATE TABLE secrets (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

-- One row for each leg, worked out again from its events whenever another arrives.
CREATE TABLE legs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- Never reused, so that an old link cannot open another call.
    key BLOB NOT NULL UNIQUE,              -- A hash of the gateway's name, the leg and the call id.
    node TEXT NOT NULL,
    call_id TEXT NOT NULL,
    started REAL NOT NULL,
    ended REAL NOT NULL,
    day TEXT NOT NULL,
    caller_key TEXT NOT NULL,              -- See numbers.py.
    callee_key TEXT NOT NULL,
    verdict TEXT NOT NULL,
    impersonation INTEGER NOT NULL,
    alert INTEGER NOT NULL,
    person TEXT NOT NULL,
    suspicion REAL NOT NULL,
    peak REAL,                             -- The highest spoof threshold that the leg reached.
    codec TEXT NOT NULL,
    loss TEXT NOT NULL,
    trunk TEXT NOT NULL,
    speech_s REAL NOT NULL,                -- These two are 0 where the events don't give both.
    analysed_s REAL NOT NULL,
    lead INTEGER NOT NULL DEFAULT 1,       -- The most suspicious leg of a call stands for it in lists.
    mark TEXT NOT NULL DEFAULT ''          -- The latest of its marks.
);
-- A search reads one or two of these four. They hold every column that it filters on.
CREATE INDEX by_time ON legs (started, lead, verdict);
CREATE INDEX by_caller ON legs (caller_key, started, lead, verdict);
CREATE INDEX by_callee ON legs (callee_key, started, lead, verdict);
CREATE INDEX notable ON legs (started, verdict, impersonation, alert, person, mark, caller_key, callee_key)
    WHERE alert OR person != '' OR mark != '';
CREATE INDEX by_call ON legs (call_id, started);
CREATE INDEX waiting ON legs (suspicion, started, alert, mark) WHERE alert AND mark = '';
CREATE INDEX by_peak ON legs (peak, started, mark) WHERE peak > 0.5;

CREATE TABLE events (
    leg INTEGER NOT NULL REFERENCES legs ON DELETE CASCADE,
    id TEXT NOT NULL,
    body TEXT NOT NULL,                    -- The event's JSON, without its voiceprint.
    UNIQUE (leg, id)
);

CREATE TABLE marks (
    id INTEGER PRIMARY KEY,
    leg INTEGER NOT NULL REFERENCES legs ON DELETE CASCADE,
    mark TEXT NOT NULL,
    note TEXT NOT NULL,
    who TEXT NOT NULL,
    at REAL NOT NULL
);
CREATE INDEX marks_by_leg ON marks (leg);

CREATE TABLE voiceprints (
    leg INTEGER PRIMARY KEY REFERENCES legs ON DELETE CASCADE,
    model TEXT NOT NULL,
    at REAL NOT NULL,
    embedding BLOB NOT NULL                -- Signed bytes.
);
CREATE INDEX voiceprints_by_time ON voiceprints (at);

-- The keys of erased legs, so that a repeated event or an import does not bring them back.
CREATE TABLE erased (key BLOB PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE gateways (
    node TEXT PRIMARY KEY,
    seen REAL NOT NULL,
    started REAL NOT NULL DEFAULT 0,       -- When it last gave its version or its threshold.
    version TEXT,
    spoof_threshold REAL,
    heartbeat REAL NOT NULL DEFAULT 0,
    problems TEXT NOT NULL DEFAULT ''
) WITHOUT ROWID;

CREATE TABLE users (name TEXT PRIMARY KEY, password TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE logins (
    token TEXT PRIMARY KEY,                -- A hash, so that a backup lets nobody in.
    name TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    expires REAL NOT NULL
) WITHOUT ROWID;
CREATE TABLE attempts (name TEXT NOT NULL, address TEXT NOT NULL, at REAL NOT NULL);

-- Daily sums for the trends, by codec, loss, trunk, gateway and person. The triggers keep them true.
CREATE TABLE tallies (
    kind TEXT NOT NULL,
    day TEXT NOT NULL,
    name TEXT NOT NULL,
    legs INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    spoof INTEGER NOT NULL,
    deferred INTEGER NOT NULL,
    alerts INTEGER NOT NULL,
    scored INTEGER NOT NULL,
    speech_s REAL NOT NULL,
    analysed_s REAL NOT NULL,
    PRIMARY KEY (kind, day, name)
) WITHOUT ROWID;

-- Inserting (a leg's id, 1 or -1) here adds the leg to the tallies or takes it out.
CREATE VIEW tally (leg, sign) AS SELECT NULL, NULL;
CREATE TRIGGER count_leg INSTEAD OF INSERT ON tally BEGIN
    INSERT INTO tallies
    SELECT kind, day,
        CASE kind WHEN 'codec' THEN codec WHEN 'loss' THEN loss WHEN 'trunk' THEN trunk
            WHEN 'node' THEN node ELSE person END,
        NEW.sign, NEW.sign * lead, NEW.sign * (verdict = 'spoof'), NEW.sign * (verdict = 'deferred'),
        NEW.sign * alert, NEW.sign * (peak IS NOT NULL), NEW.sign * speech_s, NEW.sign * analysed_s
    FROM legs, (SELECT column1 AS kind FROM (VALUES ('codec'), ('loss'), ('trunk'), ('node'), ('person')))
    WHERE id = NEW.leg AND (kind != 'person' OR person != '')
    ON CONFLICT (kind, day, name) DO UPDATE SET
        legs = legs + excluded.legs, calls = calls + excluded.calls, spoof = spoof + excluded.spoof,
        deferred = deferred + excluded.deferred, alerts = alerts + excluded.alerts,
        scored = scored + excluded.scored, speech_s = speech_s + excluded.speech_s,
        analysed_s = analysed_s + excluded.analysed_s;
END;
CREATE TRIGGER leg_added AFTER INSERT ON legs BEGIN INSERT INTO tally VALUES (NEW.id, 1); END;
CREATE TRIGGER leg_changing BEFORE UPDATE ON legs BEGIN INSERT INTO tally VALUES (OLD.id, -1); END;
CREATE TRIGGER leg_changed AFTER UPDATE ON legs BEGIN INSERT INTO tally VALUES (NEW.id, 1); END;
CREATE TRIGGER leg_removed BEFORE DELETE ON legs BEGIN INSERT INTO tally VALUES (OLD.id, -1); END;
CREATE TRIGGER tally_emptied AFTER UPDATE ON tallies WHEN NEW.legs = 0 BEGIN
    DELETE FROM tallies WHERE kind = NEW.kind AND day = NEW.day AND name = NEW.name;
END;
