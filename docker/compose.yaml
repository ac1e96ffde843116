# docker compose -f docker/compose.yaml up --build
name: rerunwatch

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-ours: &ours
  <<: *service
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

services:
  rerunwatch:
    <<: *ours
    environment:
      RERUNWATCH_FEEDS: demo=http://demo:8000/
      RERUNWATCH_REFERENCES: /spots
      RERUNWATCH_NAME: docker
      RERUNWATCH_REDIS_URL: redis://redis:6379/0
      RERUNWATCH_MQTT_URL: mqtt://mosquitto:1883
      RERUNWATCH_HTTP: 0.0.0.0:9753
      # The status page stays closed without one.
      RERUNWATCH_HTTP_PASSWORD: ${RERUNWATCH_HTTP_PASSWORD:-}
    volumes: ["spots:/spots:ro", "proof:/data"]
    ports: ["127.0.0.1:9753:9753"]
    stop_grace_period: 30s
    depends_on:
      redis: {condition: service_healthy}
      mosquitto: {condition: service_healthy}
      demo: {condition: service_started}

  demo:
    <<: *ours
    entrypoint: [python, /demo_feed.py, /spots, 0.0.0.0, "8000"]
    volumes: ["spots:/spots", "./demo_feed.py:/demo_feed.py:ro"]
    healthcheck: {disable: true}

  redis:
    <<: *service
    image: redis:7.4-alpine
    command: [redis-server, /etc/redis.conf]
    volumes: ["redis:/data", "./redis.conf:/etc/redis.conf:ro"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 10m

  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2.0.20
    volumes: ["mosquitto:/mosquitto/data", "./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro"]
    ports: ["127.0.0.1:1883:1883"]
    healthcheck:
      test: [CMD, mosquitto_sub, -h, 127.0.0.1, -t, health, -E]
      interval: 5s

  prometheus:
    <<: *service
    image: prom/prometheus:v2.53.3
    volumes:
      - prometheus:/prometheus
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *service
    image: grafana/grafana:11.4.0
    # Anyone who reaches it may look, and nobody can log in: there is no default password.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/rerunwatch.json
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/rerunwatch.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/rerunwatch.yml:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/rerunwatch.json:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  spots:
  proof:
  redis:
  mosquitto:
  prometheus:
