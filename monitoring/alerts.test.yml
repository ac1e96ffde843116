rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: up at 0 for a while, but not for a moment
    interval: 1m
    input_series:
      - series: 'up{job="rerunwatch", instance="a"}'
        values: 1 0 1 0 0 1
    alert_rule_test:
      - alertname: RerunwatchDown
        eval_time: 1m
        exp_alerts: []
      - alertname: RerunwatchDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: rerunwatch, instance: a, severity: critical}
            exp_annotations:
              summary: "The daemon at a does not answer"
      - alertname: RerunwatchDown
        eval_time: 5m
        exp_alerts: []
  - name: the last target goes away
    interval: 1m
    input_series:
      - series: 'up{job="rerunwatch", instance="a"}'
        values: 1 1 stale
    alert_rule_test:
      - alertname: RerunwatchAbsent
        eval_time: 4m
        exp_alerts: []
      - alertname: RerunwatchAbsent
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: rerunwatch, severity: critical}
            exp_annotations:
              summary: "Prometheus knows of no daemon in the job rerunwatch"
  - name: rerunwatch_feed_up at 0 for a while, but not for a moment
    interval: 1m
    input_series:
      - series: 'rerunwatch_feed_up{job="rerunwatch", instance="a", feed="one"}'
        values: 1 0 1 0 0 1
    alert_rule_test:
      - alertname: RerunwatchFeedDown
        eval_time: 1m
        exp_alerts: []
      - alertname: RerunwatchFeedDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: rerunwatch, instance: a, feed: one, severity: critical}
            exp_annotations:
              summary: "one is not being watched"
      - alertname: RerunwatchFeedDown
        eval_time: 5m
        exp_alerts: []
  - name: rerunwatch_redis_up at 0 for a while, but not for a moment
    interval: 1m
    input_series:
      - series: 'rerunwatch_redis_up{job="rerunwatch", instance="a"}'
        values: 1 0 1 0 0 1
    alert_rule_test:
      - alertname: RerunwatchRedisUnreachable
        eval_time: 1m
        exp_alerts: []
      - alertname: RerunwatchRedisUnreachable
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: rerunwatch, instance: a, severity: critical}
            exp_annotations:
              summary: "a cannot write to Redis, and holds its records in memory"
      - alertname: RerunwatchRedisUnreachable
        eval_time: 5m
        exp_alerts: []
  - name: rerunwatch_mqtt_up at 0 for a while, but not for a moment
    interval: 1m
    input_series:
      - series: 'rerunwatch_mqtt_up{job="rerunwatch", instance="a"}'
        values: 1 0 1 0 0 1
    alert_rule_test:
      - alertname: RerunwatchBrokerUnreachable
        eval_time: 1m
        exp_alerts: []
      - alertname: RerunwatchBrokerUnreachable
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: rerunwatch, instance: a, severity: critical}
            exp_annotations:
              summary: "a cannot reach its MQTT broker"
      - alertname: RerunwatchBrokerUnreachable
        eval_time: 5m
        exp_alerts: []
  - name: many short blind spells, but not one
    interval: 1m
    input_series:
      - series: 'rerunwatch_blind_spells_total{job="rerunwatch", instance="a", feed="one", cause="signal_lost"}'
        values: 0+1x20
      - series: 'rerunwatch_blind_spells_total{job="rerunwatch", instance="a", feed="two", cause="signal_lost"}'
        values: 0x10 1x10
    alert_rule_test:
      - alertname: RerunwatchFeedFlapping
        eval_time: 2m
        exp_alerts: []
      - alertname: RerunwatchFeedFlapping
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: rerunwatch, instance: a, feed: one, severity: warning}
            exp_annotations:
              summary: "one keeps having blind spells"
  - name: lag that stays, but not the swing of HLS or the lag of a dead feed
    interval: 1m
    input_series:
      - series: 'rerunwatch_feed_lag_seconds{job="rerunwatch", instance="a", feed="one"}'
        values: 1 15x10
      - series: 'rerunwatch_feed_lag_seconds{job="rerunwatch", instance="a", feed="two"}'
        values: 1 12 1 12 1 12 1 12 1
      - series: 'rerunwatch_feed_lag_seconds{job="rerunwatch", instance="a", feed="three"}'
        values: 15x10
      - series: 'rerunwatch_feed_up{job="rerunwatch", instance="a", feed="one"}'
        values: 1x10
      - series: 'rerunwatch_feed_up{job="rerunwatch", instance="a", feed="two"}'
        values: 1x10
      - series: 'rerunwatch_feed_up{job="rerunwatch", instance="a", feed="three"}'
        values: 0x10
    alert_rule_test:
      - alertname: RerunwatchFallingBehind
        eval_time: 2m
        exp_alerts: []
      - alertname: RerunwatchFallingBehind
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: rerunwatch, instance: a, feed: one, severity: warning}
            exp_annotations:
              summary: "one arrives faster than it is decoded"
  - name: a dropped backlog
    interval: 1m
    input_series:
      - series: 'rerunwatch_blind_spells_total{job="rerunwatch", instance="a", feed="one", cause="overload"}'
        values: 0 0 1x20
    alert_rule_test:
      - alertname: RerunwatchFallingBehind
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: rerunwatch, instance: a, feed: one, severity: warning}
            exp_annotations:
              summary: "one arrives faster than it is decoded"
      - alertname: RerunwatchFallingBehind
        eval_time: 20m
        exp_alerts: []
  - name: an outbox that grows, but not one that empties
    interval: 1m
    input_series:
      - series: 'rerunwatch_outbox_messages{job="rerunwatch", instance="a"}'
        values: 0 3 0 5 0 6 0 7 0 8 0 1+2x20 0x5
    alert_rule_test:
      - alertname: RerunwatchOutboxGrowing
        eval_time: 10m
        exp_alerts: []
      - alertname: RerunwatchOutboxGrowing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: rerunwatch, instance: a, severity: warning}
            exp_annotations:
              summary: "Messages are piling up at a"
      - alertname: RerunwatchOutboxGrowing
        eval_time: 33m
        exp_alerts: []
  - name: a flushed store
    interval: 1m
    input_series:
      - series: 'rerunwatch_store_losses_total{job="rerunwatch", instance="a"}'
        values: 0x5 1x40
      - series: 'rerunwatch_index_references{job="rerunwatch", instance="a"}'
        values: 9x5 0x40
    alert_rule_test:
      - alertname: RerunwatchStoreLost
        eval_time: 5m
        exp_alerts: []
      - alertname: RerunwatchStoreLost
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: rerunwatch, instance: a, severity: critical}
            exp_annotations:
              summary: "The Redis of a lost data: import a backup"
      - alertname: RerunwatchLibraryEmpty
        eval_time: 20m
        exp_alerts: []
      - alertname: RerunwatchLibraryEmpty
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: rerunwatch, instance: a, severity: warning}
            exp_annotations:
              summary: "a has no references to look for"
  - name: a busy feed that falls silent, but not a busy or an always quiet one
    interval: 5m
    input_series:
      - series: 'rerunwatch_airings_total{job="rerunwatch", instance="a", feed="one"}'
        values: 0+1x288 288x100
      - series: 'rerunwatch_airings_total{job="rerunwatch", instance="a", feed="two"}'
        values: 0+1x390
      - series: 'rerunwatch_airings_total{job="rerunwatch", instance="a", feed="three"}'
        values: 0x390
      - series: 'rerunwatch_feed_up{job="rerunwatch", instance="a", feed="one"}'
        values: 1x390
      - series: 'rerunwatch_feed_up{job="rerunwatch", instance="a", feed="two"}'
        values: 1x390
      - series: 'rerunwatch_feed_up{job="rerunwatch", instance="a", feed="three"}'
        values: 1x390
    alert_rule_test:
      - alertname: RerunwatchNothingMatched
        eval_time: 29h
        exp_alerts: []
      - alertname: RerunwatchNothingMatched
        eval_time: 31h
        exp_alerts:
          - exp_labels: {job: rerunwatch, instance: a, feed: one, severity: warning}
            exp_annotations:
              summary: "Nothing has matched on one for 6 hours, unlike yesterday"
  - name: a wrong price, but not a station's graphics
    interval: 1m
    input_series:
      - series: 'rerunwatch_differing_airings_total{feed="one", kind="lettering"}'
        values: 0x10 1x90
      - series: 'rerunwatch_differing_airings_total{feed="one", kind="covered"}'
        values: 0+1x100
    alert_rule_test:
      - alertname: RerunwatchNotAsDelivered
        eval_time: 15m
        exp_alerts:
          - exp_labels: {feed: one, kind: lettering, severity: warning}
            exp_annotations:
              summary: "A spot on one did not air as delivered: lettering"
      - alertname: RerunwatchNotAsDelivered
        eval_time: 90m
        exp_alerts: []
  - name: Redis fills beyond the history's share, and one does not tell its limit
    interval: 1m
    input_series:
      - series: 'rerunwatch_redis_memory_bytes{instance="a"}'
        values: 750x10 860x10
      - series: 'rerunwatch_redis_memory_limit_bytes{instance="a"}'
        values: 1000x21
      - series: 'rerunwatch_redis_memory_bytes{instance="b"}'
        values: 900x21
      - series: 'rerunwatch_redis_memory_limit_bytes{instance="b"}'
        values: NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN
    alert_rule_test:
      - alertname: RerunwatchRedisNearlyFull
        eval_time: 10m
        exp_alerts: []
      - alertname: RerunwatchRedisNearlyFull
        eval_time: 17m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "The Redis of a is nearly full, and will then refuse airings"
  - name: more feeds than the daemons have room for
    interval: 1m
    input_series:
      - series: 'rerunwatch_roomless_feeds{instance="a"}'
        values: 0x5 20x5
    alert_rule_test:
      - alertname: RerunwatchNoRoom
        eval_time: 5m
        exp_alerts: []
      - alertname: RerunwatchNoRoom
        eval_time: 9m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "No daemon has room for 20 of the feeds that a lists"
  - name: The archive fails once, and then for good, until Redis has no more room
    interval: 1m
    input_series:
      - series: 'rerunwatch_archive_failing{instance="a"}'
        values: 0 1 0x8 1x20
      - series: 'rerunwatch_archive_lost_bytes_total{instance="a"}'
        values: 0x20 1000+1000x10
    alert_rule_test:
      - alertname: RerunwatchArchiveFailing
        eval_time: 8m
        exp_alerts: []
      - alertname: RerunwatchArchiveFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "a cannot use its archive, so old history waits in Redis"
      - alertname: RerunwatchHistoryLost
        eval_time: 18m
        exp_alerts: []
      - alertname: RerunwatchHistoryLost
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "a had to delete history that its archive had not taken"
