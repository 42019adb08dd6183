# A lab's iapctl on one host. docs/compose.md is the guide.
name: iapctl

x-service: &service
  restart: unless-stopped
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-environment: &environment
  # libpq reads the password from PGPASSWORD, where no character needs escaping.
  IAP_DATABASE_URL: postgresql://iapctl@postgres/iapctl
  PGPASSWORD: &postgres-password ${POSTGRES_PASSWORD:?set it in .env}
  IAP_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis/0
  IAP_MODEL: &model ${IAP_MODEL:-HuggingFaceTB/SmolLM2-1.7B-Instruct}
  HF_TOKEN: ${HF_TOKEN:-}

x-iapctl: &iapctl
  <<: *service
  build: .
  # The init reaps orphans, and passes SIGTERM to the main process alone.
  init: true
  environment: *environment
  volumes: ["cache:/var/cache/iapctl"]
  depends_on: &servers
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *iapctl
  environment:
    <<: *environment
    IAP_GENERATOR_URL: ${IAP_GENERATOR_URL:-}
    IAP_GENERATOR_KEY: &generator-key ${IAP_GENERATOR_KEY:-}
    IAP_GENERATOR_REQUESTS: ${IAP_GENERATOR_REQUESTS:-}
    IAP_GENERATOR_SECONDS: ${IAP_GENERATOR_SECONDS:-}
  stop_grace_period: 60s
  healthcheck:
    test: [CMD, iapctl, doctor, --local-worker]
    interval: 30s
    timeout: 20s
    # The first start downloads the model.
    start_period: 30m

services:
  postgres:
    <<: *service
    image: postgres:18
    # A worker keeps up to six connections, so the default of 100 would not do for 40 GPUs.
    command: [postgres, -c, max_connections=400]
    environment:
      POSTGRES_USER: iapctl
      POSTGRES_PASSWORD: *postgres-password
      POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:${POSTGRES_PORT:-5432}:5432"]
    # From version 18 the image keeps its data in a versioned folder below this one.
    volumes: ["postgres:/var/lib/postgresql"]
    shm_size: 1gb
    stop_grace_period: 60s
    healthcheck:
      # Over TCP, because the server that initialises the database answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=iapctl]
      interval: 5s
      start_period: 2m

  redis:
    <<: *service
    image: redis:8
    user: redis
    environment:
      # redis-cli logs in with this variable too.
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    # The password goes in on standard input, out of sight of `ps`. Redis saves nothing, because
    # Postgres holds the truth and lost messages are sent again.
    command:
      - sh
      - -c
      - |
        case "$$REDISCLI_AUTH" in *[!A-Za-z0-9._~-]*)
          echo "REDIS_PASSWORD goes into a URL. In .env, use only A-Z a-z 0-9 . _ ~ - for it." >&2
          exit 1
        esac
        exec redis-server - <<CONFIG
        requirepass $$REDISCLI_AUTH
        save ""
        maxmemory-policy noeviction
        CONFIG
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:${REDIS_PORT:-6379}:6379"]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s

  migrate:
    <<: *iapctl
    command: [iapctl, db, upgrade]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  selector:
    <<: *iapctl
    command: [iapctl, serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *environment
      IAP_API_TOKEN: ${IAP_API_TOKEN:?set it in .env}
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:${SELECTOR_PORT:-8000}:8000"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/livez")
      interval: 15s
      timeout: 10s
      start_period: 1m

  worker-cpu:
    <<: *worker
    profiles: [cpu]
    command: [iapctl, worker, --model, *model]

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    command: [iapctl, worker, --model, *model, --per-gpu]
    # A worker takes the memory that is free on its card, so vLLM must have taken its share.
    depends_on:
      <<: *servers
      vllm: {condition: service_healthy, required: false}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  # It publishes no port. Workers use it if IAP_GENERATOR_URL is http://vllm:8000.
  vllm:
    <<: *service
    profiles: [vllm]
    image: vllm/vllm-openai:${VLLM_VERSION:-latest}
    entrypoint: [vllm, serve]
    command: [*model, --gpu-memory-utilization, "${VLLM_MEMORY_SHARE:-0.45}"]
    environment:
      VLLM_API_KEY: *generator-key
      HF_TOKEN: ${HF_TOKEN:-}
    # It runs as root, and would leave files in the workers' cache that they cannot change.
    volumes: ["vllm:/root/.cache"]
    shm_size: 4gb
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, device_ids: ["${VLLM_GPU:-0}"], capabilities: [gpu]}
    healthcheck:
      test:
        - CMD
        - python3
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/health")
      interval: 30s
      timeout: 10s
      start_period: 30m

volumes:
  postgres:
  cache:
  vllm:
