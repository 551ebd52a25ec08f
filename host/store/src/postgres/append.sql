-- One statement, so that a batch is one round trip and one transaction. It gives no row unless the log ends at $8
-- and the claim is still $12.
WITH created AS (
    INSERT INTO acpkit_sessions (id, "user", agent, cwd, directories, title, updated, length, folder)
    SELECT $1::text, $2::text, $3::text, $4::text, $5::text, $6::text, $7::bigint, cardinality($9::text[]), $19::bytea
    WHERE $8::bigint = 0
    ON CONFLICT DO NOTHING
    RETURNING key
), extended AS (
    UPDATE acpkit_sessions
    SET "user" = $2, agent = $3, cwd = $4, directories = $5, title = $6, updated = greatest($7, updated),
        length = $8 + cardinality($9), folder = $19
    WHERE id = $1 AND $8 > 0 AND length = $8 AND claim IS NOT DISTINCT FROM $12::bigint
    RETURNING key
), session AS (
    SELECT key FROM created UNION ALL SELECT key FROM extended
), events AS (
    INSERT INTO acpkit_events
    SELECT key, $8 + place - 1, line FROM session, unnest($9) WITH ORDINALITY AS lines (line, place)
), blobs AS (
    INSERT INTO acpkit_blobs
    SELECT key, digest, content FROM session, unnest($10::bytea[], $11::bytea[]) AS blobs (digest, content)
    ON CONFLICT DO NOTHING
), spending AS (
    INSERT INTO acpkit_spending AS spent
    SELECT $2, $13::bigint, $14::bigint, $15::bigint, $16::float8, $17::bigint FROM session WHERE $17 > 0
    ON CONFLICT ("user", day) DO UPDATE
    SET input = spent.input + $14, output = spent.output + $15, cost = spent.cost + $16, calls = spent.calls + $17
)
SELECT CASE WHEN $18::boolean THEN set_config('synchronous_commit', 'off', true) END FROM session
