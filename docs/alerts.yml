# Example Prometheus rules. They take the scrape job to be named "ringtrue".
groups:
  - name: ringtrue
    rules:
      - alert: RingtrueDown
        expr: up{job="ringtrue"} == 0 or ringtrue_problem{problem="stuck"} == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Calls at {{ $labels.instance }} are not being checked."}
      - alert: RingtrueRestarting
        expr: changes(process_start_time_seconds{job="ringtrue"}[1h]) > 2
        labels: {severity: warning}
        annotations: {summary: "Ringtrue keeps restarting. See journalctl -u ringtrue."}
      - alert: RingtrueSpoof
        expr: increase(ringtrue_commits_total{verdict="spoof"}[5m]) > 0
        labels: {severity: warning}
        annotations: {summary: "A voice was judged synthetic. The commit event names the call."}
      - alert: RingtrueImpersonation
        expr: increase(ringtrue_events_total{event="impersonation"}[5m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Somebody may be posing as an enrolled person. The event names the call."}

      - alert: RingtrueCallsRefused
        expr: increase(ringtrue_calls_refused_total{reason="call_limit"}[5m]) > 0 or ringtrue_problem{problem="refusals"} == 1
        labels: {severity: critical}
        annotations: {summary: "Calls are being refused, so they are not checked. See the call_refused events."}
      - alert: RingtrueOverloaded
        expr: increase(ringtrue_defers_total{reason="overload"}[5m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Legs are not being judged in time. Add CPU or another gateway."}
      - alert: RingtrueSpeechUnheard
        expr: rate(ringtrue_unheard_seconds_total[15m]) / rate(ringtrue_audio_seconds_total[15m]) > 0.05
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of the audio goes unheard. Add CPU or another gateway."}
      - alert: RingtrueLegsUnjudged
        expr: >
          rate(ringtrue_defers_total{reason=~"error|codec|no_media|encrypted"}[15m])
          / ignoring(reason, source) group_left sum without(source) (rate(ringtrue_legs_opened_total[15m])) > 0.02
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Over 2% of legs go unjudged, for the reason {{ $labels.reason }}."}
      # Nights and weekends are not reported, because they were quiet a week ago too.
      - alert: RingtrueSourceQuiet
        expr: >
          (ringtrue_source_quiet_seconds > 3600 and increase(ringtrue_legs_opened_total[1h] offset 1w) >= 10)
          or ringtrue_problem{problem="quiet_source"} == 1
        labels: {severity: warning}
        annotations: {summary: "A source gets no calls, although it usually does. Check the PBX's tap."}

      - alert: RingtrueQueueStuck
        expr: ringtrue_problem{problem="queue_stuck"} == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Events are not being delivered. /health names the destination."}
      - alert: RingtrueQueueFilling
        expr: ringtrue_outbox_waiting / ringtrue_outbox_capacity > 0.5
        labels: {severity: warning}
        annotations: {summary: "The queue for {{ $labels.destination }} is over half full."}
      - alert: RingtrueEventsDropped
        expr: increase(ringtrue_outbox_dropped_total[15m]) > 0
        labels: {severity: critical}
        annotations: {summary: "Events for {{ $labels.destination }} were given up."}
      - alert: RingtrueSpoolFailing
        expr: ringtrue_problem{problem="spool"} == 1
        labels: {severity: critical}
        annotations: {summary: "The spool cannot be written. The disk may be full."}
      - alert: RingtrueNeedsAttention
        expr: increase(ringtrue_events_total{event=~"drift|reload_failed|capture_fault|source_restarted"}[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "There was a {{ $labels.event }} event."}
