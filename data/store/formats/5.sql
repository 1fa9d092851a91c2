-- Format 5 adds the provenance of judges, retired judges, versions of sheets' rows, and hashes
-- of prompts and source files.

-- A retired judge keeps its labels. Its name moves to `retired_name`, so that another can take it.
ALTER TABLE raters ADD COLUMN retired_name TEXT;
-- The sort key of a judge that replaced another, which is that judge's. NULL means `rater`.
ALTER TABLE raters ADD COLUMN sort_key INTEGER;

-- The models that the logs of an imported judge name as its grader.
CREATE TABLE graders (
    rater       INTEGER NOT NULL REFERENCES raters,
    model       TEXT NOT NULL,
    self_graded INTEGER NOT NULL,  -- 1 if that model also wrote the log's responses
    PRIMARY KEY (rater, model, self_graded)
);

-- `hash_prompt` of each prompt's text. Filled only while some response has no prompt id.
CREATE TABLE prompt_hashes (response INTEGER PRIMARY KEY REFERENCES responses, hash INTEGER NOT NULL);

-- For each imported file without ids, a SHA-256 of its sorted response numbers.
CREATE TABLE source_digests (digest TEXT PRIMARY KEY);
-- One row: the responses numbered below this were stored by an older format, with no digests.
CREATE TABLE undigested (response_count INTEGER NOT NULL);
INSERT INTO undigested SELECT COALESCE(MAX(response) + 1, 0) FROM main.responses;

-- Each version of a sheet's row that was accepted. The last for a key is current.
CREATE TABLE row_versions (
    version     INTEGER PRIMARY KEY,
    key         TEXT NOT NULL,
    content     TEXT NOT NULL,
    saved_at    REAL NOT NULL,  -- Unix time: the workbook's own record, else the file's
    modified_at REAL NOT NULL   -- the file's, which orders copies saved in the same second
);
-- Earlier formats kept no save times, so the time at which the label was stored stands in.
INSERT INTO row_versions (key, content, saved_at, modified_at)
    SELECT key, content, stored_time, stored_time
    FROM pulled JOIN assignments USING (key) JOIN packets USING (packet) JOIN (
        SELECT rater, response, MAX(CAST(strftime('%s', stored_at) AS REAL)) AS stored_time
        FROM labels JOIN batches USING (batch)
        WHERE rater IN (SELECT rater FROM packets WHERE channel = 'sheet') GROUP BY rater, response
    ) USING (rater, response)
    WHERE channel = 'sheet' ORDER BY pulled.rowid;

-- Below, a cutoff is the last batch that was stored before something existed, and so the last one
-- that it can have been tuned on. 0 is before every batch.

-- Each wording of a question that the rubric had when any labels were stored.
CREATE TABLE wording_cutoffs (wording TEXT PRIMARY KEY, cutoff INTEGER NOT NULL);
INSERT OR IGNORE INTO wording_cutoffs SELECT wording, 0 FROM wordings
    WHERE rowid IN (SELECT MIN(rowid) FROM wordings GROUP BY question);

-- For a judge that voirdire ran. NULL, or no row, means the batch before its first label.
CREATE TABLE setup_cutoffs (
    rater          INTEGER PRIMARY KEY REFERENCES raters,
    prompt_cutoff  INTEGER,
    weights_cutoff INTEGER
);
-- An older study has no file times, so only a built-in template, a rubric that was never reworded
-- and weights from a hub or a server are known to predate its labels.
INSERT INTO setup_cutoffs SELECT
    rater,
    CASE
        WHEN json_extract(options, '$.template') IN ('llama-guard', 'qwen3guard') THEN 0
        WHEN json_extract(options, '$.template') IS NULL
            AND (SELECT COUNT(*) > 0 AND COUNT(*) = COUNT(DISTINCT question) FROM wordings) THEN 0
    END,
    CASE WHEN revision NOT LIKE 'sha256:%' AND revision NOT LIKE 'ft:%' THEN 0 END
FROM judge_setups;

-- The user's statement that a judge, as it was after `batch`, was not tuned on the human labels.
CREATE TABLE independence_declarations (
    rater       INTEGER PRIMARY KEY REFERENCES raters,
    batch       INTEGER NOT NULL,
    declared_at TEXT NOT NULL
);

-- Responses whose human labels preceded a judge in the study that an imported export came from.
CREATE TABLE inherited_exposures (
    rater    INTEGER NOT NULL REFERENCES raters,
    response INTEGER NOT NULL REFERENCES responses,
    batch    INTEGER NOT NULL,  -- the last one when the export's judge had been imported
    PRIMARY KEY (rater, response)
);
