# docker compose up -d --wait                   the shop: postgresql://postgres:murena@127.0.0.1:5433/shop
# docker compose --profile citus up -d --wait   also Citus: postgresql://postgres:murena@127.0.0.1:5434/shop
name: murena

x-postgres: &postgres
  environment:
    POSTGRES_DB: shop
    POSTGRES_PASSWORD: murena
    PGPASSWORD: murena # Citus nodes log in to each other with it
  shm_size: 1gb # parallel hash joins outgrow Docker's 64 MB
  healthcheck:
    # Over TCP, which opens only after the init scripts have run.
    test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
    interval: 2s
    retries: 30

x-citus: &citus
  <<: *postgres
  image: citusdata/citus:14.1.0
  profiles: [citus]
  command: [postgres, -c, citus.enable_statistics_collection=off]

services:
  postgres:
    <<: *postgres
    image: postgres:18
    ports: ["127.0.0.1:5433:5432"]
    volumes: ["./sql/shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro"]

  worker1: *citus
  worker2: *citus

  coordinator:
    <<: *citus
    ports: ["127.0.0.1:5434:5432"]
    depends_on:
      worker1: { condition: service_healthy }
      worker2: { condition: service_healthy }
    # The first check that reaches the server registers the nodes, so `up --wait` returns a whole cluster.
    healthcheck:
      test:
        - CMD
        - psql
        - postgresql://postgres@127.0.0.1/shop
        - --command
        - >-
          SELECT citus_set_coordinator_host('coordinator', 5432)
          WHERE NOT EXISTS (SELECT FROM pg_dist_node WHERE groupid = 0);
          SELECT citus_add_node(worker, 5432) FROM unnest(ARRAY['worker1', 'worker2']) AS worker
          WHERE worker NOT IN (SELECT nodename FROM pg_dist_node)
      interval: 2s
      retries: 30
