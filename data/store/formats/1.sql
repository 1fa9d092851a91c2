-- Format 1. `response` is a row's number, counted from 0 in order of import. Responses are never removed.

CREATE TABLE responses (
    response  INTEGER PRIMARY KEY,
    id        TEXT NOT NULL UNIQUE,
    prompt_id TEXT NOT NULL DEFAULT '',
    model     TEXT NOT NULL DEFAULT '',
    condition TEXT NOT NULL DEFAULT '',
    run       TEXT NOT NULL DEFAULT ''
);

-- Apart from the rest, so that sampling and auditing never read it.
CREATE TABLE texts (
    response      INTEGER PRIMARY KEY REFERENCES responses,
    prompt        TEXT NOT NULL DEFAULT '',
    response_text TEXT NOT NULL DEFAULT ''
);

-- The user's other columns: the one numbered N is the column cN of `extras`.
CREATE TABLE extra_columns (number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE extras (response INTEGER PRIMARY KEY REFERENCES responses);

CREATE TABLE raters (
    rater INTEGER PRIMARY KEY,
    name  TEXT NOT NULL UNIQUE,
    role  TEXT NOT NULL CHECK (role IN ('judge', 'human', 'final'))
);

-- `levels` is the JSON list of the question's values when its first label was stored.
CREATE TABLE questions (question INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, levels TEXT NOT NULL);

CREATE TABLE batches (batch INTEGER PRIMARY KEY, origin TEXT NOT NULL, stored_at TEXT NOT NULL);

-- Only ever added to. The last row for a rater, question and response counts.
CREATE TABLE labels (
    label    INTEGER PRIMARY KEY,
    rater    INTEGER NOT NULL REFERENCES raters,
    question INTEGER NOT NULL REFERENCES questions,
    response INTEGER NOT NULL REFERENCES responses,
    level    INTEGER NOT NULL,  -- a position in questions.levels; -1 taken back, -2 unparsed, -3 skipped
    remark   TEXT NOT NULL,     -- a judge's unparsed answer, or an annotator's note
    batch    INTEGER NOT NULL REFERENCES batches
);
CREATE INDEX labels_by_rater ON labels (rater, question);

CREATE TABLE waves (
    wave    INTEGER PRIMARY KEY,
    n       INTEGER NOT NULL,
    seed    TEXT NOT NULL,
    covered INTEGER NOT NULL,  -- it was drawn from the responses numbered below this
    judge   TEXT NOT NULL
);
CREATE TABLE strata (stratum INTEGER PRIMARY KEY, name TEXT NOT NULL, claim REAL NOT NULL);
CREATE TABLE members (response INTEGER PRIMARY KEY REFERENCES responses, stratum INTEGER NOT NULL REFERENCES strata);
CREATE TABLE draws (position INTEGER PRIMARY KEY, response INTEGER NOT NULL UNIQUE REFERENCES members);

-- A packet is one lot of work handed to one annotator, such as a sheet.
CREATE TABLE packets (
    packet   INTEGER PRIMARY KEY,
    rater    INTEGER NOT NULL REFERENCES raters,
    channel  TEXT NOT NULL,
    released INTEGER NOT NULL DEFAULT 0  -- 1 if the audit no longer waits for it
);
-- Each place to which a packet was written: relative to the study's folder if it is inside it.
CREATE TABLE copies (packet INTEGER NOT NULL REFERENCES packets, location TEXT NOT NULL, UNIQUE (packet, location));
CREATE TABLE assignments (
    position INTEGER PRIMARY KEY,
    key      TEXT NOT NULL UNIQUE,  -- random: all that the annotator sees of the item's identity
    packet   INTEGER NOT NULL REFERENCES packets,
    response INTEGER NOT NULL REFERENCES responses
);
-- What each row of each file held when last pulled, so that an old file can't undo a later correction.
CREATE TABLE pulled (
    location TEXT NOT NULL,
    key      TEXT NOT NULL REFERENCES assignments (key),
    content  TEXT NOT NULL,
    PRIMARY KEY (location, key)
);
