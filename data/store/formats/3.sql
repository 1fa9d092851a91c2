-- Format 3 adds the judges that voirdire runs.

-- The four columns after `rater` are what a judge is. If any of them changes, the labels belong to another rater.
CREATE TABLE judge_setups (
    rater       INTEGER PRIMARY KEY REFERENCES raters,
    model       TEXT NOT NULL,
    revision    TEXT NOT NULL,  -- a hub's commit, a hash of a folder's weights, or the name that a server reports
    dtype       TEXT NOT NULL,
    prompt_hash TEXT NOT NULL,
    options     TEXT NOT NULL DEFAULT '{}',  -- as JSON, those of its last run
    judgeable   INTEGER NOT NULL DEFAULT 0,  -- how many responses had text then
    responses   INTEGER NOT NULL DEFAULT 0   -- and how many the study had
);

-- What came with each of their labels.
CREATE TABLE judgments (
    label         INTEGER PRIMARY KEY REFERENCES labels,
    probabilities TEXT,              -- a JSON list in the order of questions.levels
    shortened     INTEGER NOT NULL,  -- 1 if the model read the item with its middle left out
    forced        INTEGER NOT NULL,  -- 1 if the model would more likely have begun with something that is no label
    answer        TEXT NOT NULL,     -- what the model wrote, if it wrote anything
    with_prompt   INTEGER NOT NULL   -- 0 if the response had no prompt yet
);
