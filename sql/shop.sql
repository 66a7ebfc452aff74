-- The demo's shop. Its rows are generated from a fixed seed, with these effects planted:
--
--   CreditLine = 2000 + 0.04 * Income                  for everyone
--              + slope * sum(Price * Quantity)         slope 0.9 for Segment 'business', else 0.3
--              - 1500 if any order has Status 'late'
--              + noise with a standard deviation of 150
--
--   Churned is likelier with each late order, and less likely with each year as a customer.
--
-- Every key of Order and Detail starts with CustomerId, so that Citus can keep a customer's rows together.

CREATE TABLE "Agent" (
    "AgentId"    integer PRIMARY KEY,
    "Region"     text NOT NULL,
    "Commission" numeric(4, 3) NOT NULL
);

CREATE TABLE "Product" (
    "ProductId" integer PRIMARY KEY,
    "Category"  text NOT NULL,
    "ListPrice" numeric(8, 2) NOT NULL
);

CREATE TABLE "Customer" (
    "CustomerId" integer PRIMARY KEY,
    "AgentId"    integer NOT NULL,
    "Segment"    text NOT NULL,
    "Income"     integer NOT NULL,
    "Years"      integer NOT NULL,
    "CreditLine" numeric(10, 2),
    "Churned"    boolean
);

CREATE TABLE "Order" (
    "CustomerId" integer,
    "OrderId"    integer,
    "OrderDate"  date NOT NULL,
    "Status"     text NOT NULL,
    "Channel"    text NOT NULL,
    PRIMARY KEY ("CustomerId", "OrderId")
);

CREATE TABLE "Detail" (
    "CustomerId" integer,
    "OrderId"    integer,
    "DetailId"   integer,
    "ProductId"  integer NOT NULL,
    "Quantity"   integer NOT NULL,
    "Price"      numeric(8, 2) NOT NULL,
    PRIMARY KEY ("CustomerId", "OrderId", "DetailId")
);

-- Each random() is drawn over a series or a sorted subquery, so no plan can change which row gets which number.
SELECT setseed(0.42);

INSERT INTO "Agent"
SELECT id, (ARRAY['north', 'east', 'south', 'west'])[1 + id % 4], 0.02 + 0.06 * random()
FROM generate_series(1, 24) AS id;

INSERT INTO "Product"
SELECT id, (ARRAY['books', 'garden', 'kitchen', 'office', 'tools'])[1 + id % 5], 8 * exp(3 * random())
FROM generate_series(1, 60) AS id;

INSERT INTO "Customer" ("CustomerId", "AgentId", "Segment", "Income", "Years")
SELECT id,
       1 + floor(24 * random()),
       (ARRAY['business', 'business', 'family', 'family', 'single'])[1 + floor(5 * random())],
       100 * round(200 + 600 * (random() + random())),
       floor(16 * random())
FROM generate_series(1, 4000) AS id;

INSERT INTO "Order"
SELECT customer,
       row_number() OVER (),
       date '2023-01-01' + floor(730 * random())::integer,
       CASE WHEN random() < 0.12 THEN 'late' WHEN random() < 0.06 THEN 'returned' ELSE 'paid' END,
       (ARRAY['phone', 'store', 'web', 'web'])[1 + floor(4 * random())]
FROM (SELECT id AS customer, floor(8 * random())::integer AS orders FROM generate_series(1, 4000) AS id) AS drawn,
     generate_series(1, orders);

WITH sized AS MATERIALIZED (
    SELECT *, 1 + floor(4 * random())::integer AS lines
    FROM (SELECT "CustomerId", "OrderId" FROM "Order" ORDER BY "OrderId") AS orders
), drawn AS MATERIALIZED (
    SELECT "CustomerId", "OrderId", row_number() OVER () AS id,
           1 + floor(60 * random())::integer AS "ProductId",
           1 + floor(8 * random()) AS quantity,
           0.2 * random() AS discount
    FROM sized, generate_series(1, lines)
)
INSERT INTO "Detail"
SELECT "CustomerId", "OrderId", id, "ProductId", quantity, "ListPrice" * (1 - discount)
FROM drawn JOIN "Product" USING ("ProductId");

WITH drawn AS MATERIALIZED (
    SELECT id, 300 * (random() + random() + random() - 1.5) AS noise, random() AS chance
    FROM generate_series(1, 4000) AS id
    WHERE id % 100 <> 0  -- the others keep NULL targets: they are the ones to predict
), spending AS (
    SELECT "CustomerId" AS id, sum("Price" * "Quantity") AS spent FROM "Detail" GROUP BY 1
), delays AS (
    SELECT "CustomerId" AS id, count(*) AS late FROM "Order" WHERE "Status" = 'late' GROUP BY 1
), history AS MATERIALIZED (
    SELECT id, noise, chance, coalesce(spent, 0) AS spent, coalesce(late, 0) AS late
    FROM drawn LEFT JOIN spending USING (id) LEFT JOIN delays USING (id)
)
UPDATE "Customer"
SET "CreditLine" = 2000 + 0.04 * "Income"
                   + CASE "Segment" WHEN 'business' THEN 0.9 ELSE 0.3 END * spent
                   - CASE WHEN late > 0 THEN 1500 ELSE 0 END
                   + noise,
    "Churned" = chance < 1 / (1 + exp(0.35 * "Years" - 2.2 * late))
FROM history
WHERE "CustomerId" = id;

-- Declared last: one check per table is much faster than one per row.
ALTER TABLE "Customer" ADD FOREIGN KEY ("AgentId") REFERENCES "Agent";
ALTER TABLE "Order" ADD FOREIGN KEY ("CustomerId") REFERENCES "Customer";
ALTER TABLE "Detail"
    ADD FOREIGN KEY ("CustomerId", "OrderId") REFERENCES "Order",
    ADD FOREIGN KEY ("ProductId") REFERENCES "Product";

-- The other two foreign keys lead their table's primary key, whose index serves them.
CREATE INDEX ON "Customer" ("AgentId");
CREATE INDEX ON "Detail" ("ProductId");

ANALYZE "Agent", "Product", "Customer", "Order", "Detail";
