groups:
  - name: rerunwatch
    rules:
      - alert: RerunwatchDown
        expr: up{job="rerunwatch"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The daemon at {{ $labels.instance }} does not answer"
      # On Kubernetes, a pod that is not running is no target, and so is never down.
      - alert: RerunwatchAbsent
        expr: absent(up{job="rerunwatch"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus knows of no daemon in the job rerunwatch"
      - alert: RerunwatchFeedDown
        expr: rerunwatch_feed_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.feed }} is not being watched"
      - alert: RerunwatchNoRoom
        expr: rerunwatch_roomless_feeds > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No daemon has room for {{ $value }} of the feeds that {{ $labels.instance }} lists"
      # A feed that keeps dropping out is never down for long enough to raise the alert above.
      - alert: RerunwatchFeedFlapping
        expr: sum without (cause) (increase(rerunwatch_blind_spells_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.feed }} keeps having blind spells"
      # The least lag, since that of HLS swings by a segment. A dropped backlog resets it.
      - alert: RerunwatchFallingBehind
        expr: >-
          (min_over_time(rerunwatch_feed_lag_seconds[2m]) > 10 and rerunwatch_feed_up == 1)
          or sum without (cause) (increase(rerunwatch_blind_spells_total{cause="overload"}[10m])) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.feed }} arrives faster than it is decoded"
      - alert: RerunwatchOutboxGrowing
        expr: >-
          min_over_time(rerunwatch_outbox_messages[5m]) > 0
          and delta(rerunwatch_outbox_messages[15m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Messages are piling up at {{ $labels.instance }}"
      - alert: RerunwatchRedisUnreachable
        expr: rerunwatch_redis_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to Redis, and holds its records in memory"
      # History gives way at 75%, so only what is kept for good gets this far.
      - alert: RerunwatchRedisNearlyFull
        expr: rerunwatch_redis_memory_bytes > 0.85 * rerunwatch_redis_memory_limit_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The Redis of {{ $labels.instance }} is nearly full, and will then refuse airings"
      - alert: RerunwatchBrokerUnreachable
        expr: rerunwatch_mqtt_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its MQTT broker"
      - alert: RerunwatchStoreLost
        expr: increase(rerunwatch_store_losses_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The Redis of {{ $labels.instance }} lost data: import a backup"
      # A full archive still answers, and a damaged one now and then, so one success proves little.
      - alert: RerunwatchArchiveFailing
        expr: max_over_time(rerunwatch_archive_failing[2m]) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use its archive, so old history waits in Redis"
      - alert: RerunwatchHistoryLost
        expr: increase(rerunwatch_archive_lost_bytes_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} had to delete history that its archive had not taken"
      - alert: RerunwatchLibraryEmpty
        expr: rerunwatch_index_references == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no references to look for"
      # Unusual for this feed at this time of day, so that a quiet night raises nothing.
      - alert: RerunwatchNothingMatched
        expr: >-
          increase(rerunwatch_airings_total[6h]) == 0
          and increase(rerunwatch_airings_total[6h] offset 1d) >= 3
          and rerunwatch_feed_up == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Nothing has matched on {{ $labels.feed }} for 6 hours, unlike yesterday"
      - alert: RerunwatchNotAsDelivered
        expr: increase(rerunwatch_differing_airings_total{kind=~"lettering|sound|silent"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A spot on {{ $labels.feed }} did not air as delivered: {{ $labels.kind }}"
