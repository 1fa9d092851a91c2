-- Format 2 adds Label Studio, third labels on disputes, and practice rounds.

-- 1 if the item was sent only because its first two labels differ.
ALTER TABLE assignments ADD COLUMN tie_break INTEGER NOT NULL DEFAULT 0;

-- The annotators who get new items, and how.
CREATE TABLE team (rater INTEGER PRIMARY KEY REFERENCES raters, channel TEXT NOT NULL);

-- One row. `tag` is random, and marks the study's projects on a server that has others.
CREATE TABLE staffing (third_on_dispute INTEGER NOT NULL, tag TEXT);
INSERT INTO staffing VALUES (0, NULL);

-- When an annotator gave or changed an item's labels, and how long they had spent on it. Only ever added to.
CREATE TABLE submissions (
    submission   INTEGER PRIMARY KEY,
    rater        INTEGER NOT NULL REFERENCES raters,
    response     INTEGER NOT NULL REFERENCES responses,
    submitted_at TEXT,
    seconds      REAL,
    annotation   TEXT   -- its id and time of creation in Label Studio, which an edit keeps
);

-- Apart from `responses` and `labels`, so that no statistic can see them. Answers are JSON: question to value.
CREATE TABLE practice_items (
    item        INTEGER PRIMARY KEY,
    round       INTEGER NOT NULL,
    prompt      TEXT NOT NULL,
    response    TEXT NOT NULL,
    expected    TEXT NOT NULL,
    explanation TEXT NOT NULL
);
CREATE TABLE practice_tasks (
    key   TEXT PRIMARY KEY,
    rater INTEGER NOT NULL REFERENCES raters,
    item  INTEGER NOT NULL REFERENCES practice_items,
    given TEXT,  -- NULL until answered; {} for a skip
    UNIQUE (rater, item)
);
