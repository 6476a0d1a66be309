# Example Prometheus rules. They take the scrape job to be named "ringtrue".
groups:
  - name: ringtrue
    rules:
      - alert: RingtrueDown
        expr: up{job="ringtrue"} == 0 or ringtrue_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Calls at {{ $labels.instance }} are not being checked."}
      - alert: RingtrueSpoof
        expr: increase(ringtrue_commits_total{verdict="spoof"}[5m]) > 0
        labels: {severity: warning}
        annotations: {summary: "A voice was judged synthetic. The commit event names the call."}
      - alert: RingtrueLegsUnjudged
        expr: >
          rate(ringtrue_defers_total{reason=~"overload|error|codec|no_media|encrypted"}[15m])
          / ignoring(reason, event) group_left rate(ringtrue_events_total{event="leg_end"}[15m]) > 0.02
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Over 2% of legs go unjudged, for the reason {{ $labels.reason }}."}
      - alert: RingtrueEventsWaiting
        expr: ringtrue_outbox_failing == 1 and ringtrue_outbox_waiting > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Events are not reaching {{ $labels.destination }}."}
      - alert: RingtrueEventsDropped
        expr: increase(ringtrue_outbox_dropped_total[15m]) > 0
        labels: {severity: critical}
        annotations: {summary: "Events for {{ $labels.destination }} were given up."}
      - alert: RingtrueNeedsAttention
        expr: increase(ringtrue_events_total{event=~"drift|reload_failed|capture_fault|source_restarted"}[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "There was a {{ $labels.event }} event."}
      - alert: RingtrueRestarting
        expr: changes(process_start_time_seconds{job="ringtrue"}[1h]) > 2
        labels: {severity: warning}
        annotations: {summary: "Ringtrue keeps restarting. See journalctl -u ringtrue."}
