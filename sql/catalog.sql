-- Version 1 of murena's catalog. The files in migrations/ take it from here.

-- An administrator may have made the schemas, for a role that cannot. IF NOT EXISTS would still ask for that right.
DO $$ BEGIN
    IF to_regnamespace('murena') IS NULL THEN CREATE SCHEMA murena; END IF;
    IF to_regnamespace('murena_internal') IS NULL THEN CREATE SCHEMA murena_internal; END IF;
END $$;

-- Scoring runs with the reader's rights, so readers must be able to find its functions. No table is opened to them.
GRANT USAGE ON SCHEMA murena, murena_internal TO PUBLIC;

CREATE TABLE murena_internal.names (
    name    text PRIMARY KEY,
    version integer  -- the one that is served; NULL only inside the transaction that stores the first
);

CREATE TABLE murena_internal.versions (
    name          text NOT NULL REFERENCES murena_internal.names ON DELETE CASCADE,
    version       integer NOT NULL,
    target        text NOT NULL,
    task          text NOT NULL,
    rows          bigint NOT NULL,
    trees         integer NOT NULL,
    leaves        integer NOT NULL,
    terms         integer NOT NULL,
    scores        jsonb NOT NULL,
    reads         jsonb NOT NULL,    -- [schema, table, column, label] of each column that scoring reads
    where_trusted boolean NOT NULL,  -- false if the recipe's --where came from a file, and nobody has typed it
    xml           text NOT NULL,
    created_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    created_by    text NOT NULL DEFAULT session_user,
    PRIMARY KEY (name, version)
);

CREATE TABLE murena_internal.nodes (
    model       text NOT NULL,
    node        integer NOT NULL,
    parent      integer,
    kind        text NOT NULL,
    rows        bigint NOT NULL,
    sql         text NOT NULL,
    tree        integer NOT NULL,
    conditions  text NOT NULL,
    label       text,
    probability float8,
    PRIMARY KEY (model, node)
);

CREATE TABLE murena_internal.terms (
    model       text NOT NULL,
    node        integer NOT NULL,
    term        text NOT NULL,
    coefficient float8 NOT NULL,
    low         float8,
    high        float8,
    if_null     float8,
    feature     text,
    class       text
);
CREATE INDEX ON murena_internal.terms (model, node);

CREATE VIEW murena.models AS
SELECT v.name, v.version, v.version = n.version AS is_current, target, task, created_at, created_by,
       rows, trees, leaves, terms,
       (scores ->> 'rmse')::float8 AS rmse, (scores ->> 'mae')::float8 AS mae, (scores ->> 'r2')::float8 AS r2,
       (scores ->> 'accuracy')::float8 AS accuracy, scores,
       ARRAY(
           SELECT r ->> 3 FROM jsonb_array_elements(reads) AS r
           WHERE NOT EXISTS (
               SELECT FROM pg_namespace s JOIN pg_class c ON relnamespace = s.oid JOIN pg_attribute ON attrelid = c.oid
               WHERE nspname = (r ->> 0)::name AND relname = (r ->> 1)::name AND attname = (r ->> 2)::name)
       ) AS missing_columns,
       where_trusted, xml
FROM murena_internal.versions v JOIN murena_internal.names n USING (name);

CREATE VIEW murena.nodes AS SELECT * FROM murena_internal.nodes;
CREATE VIEW murena.terms AS SELECT * FROM murena_internal.terms;

COMMENT ON VIEW murena.models IS 'One row for each stored version of a model.';
COMMENT ON VIEW murena.nodes IS 'One row for each node of a current model, with a query for the rows that reach it.';
COMMENT ON VIEW murena.terms IS 'The equations of the leaves. The low and high of an intercept bound the prediction.';

-- `murena update` runs SQL that is stored here, so default privileges may open the catalog only for reading.
DO $$
DECLARE granted record;
BEGIN
    FOR granted IN
        SELECT oid::regclass AS relation, privilege_type,
            CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
        FROM pg_class, aclexplode(relacl)
        WHERE relnamespace IN ('murena'::regnamespace, 'murena_internal'::regnamespace)
            AND relname IN ('names', 'versions', 'models', 'nodes', 'terms')
            AND grantee <> relowner AND privilege_type <> 'SELECT'
    LOOP
        EXECUTE format('REVOKE %s ON %s FROM %s', granted.privilege_type, granted.relation, granted.grantee);
    END LOOP;
END $$;
