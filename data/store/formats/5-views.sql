-- For reading an older study: stands in for the ALTERs of 5.sql.
CREATE TEMP VIEW raters AS SELECT *, NULL AS retired_name, NULL AS sort_key FROM main.raters;
