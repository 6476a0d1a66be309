#!/usr/bin/env bash
# In namespaces of its own: starts journald and rsyslog, and sends a burst of long events to their /dev/log.
set -eu
[ $$ = 1 ]
PATH=$PATH:/usr/sbin
mkdir dev
mount -t tmpfs tmpfs dev
for device in null urandom; do touch dev/$device && mount --bind /dev/$device dev/$device; done
mount --move dev /dev
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /var/log
echo 0123456789abcdef0123456789abcdef >machine-id
mount --bind machine-id /etc/machine-id
mkdir -p /run/systemd/journal /run/systemd/journald.conf.d
# The first is Debian's default. The others keep it away from the kernel's own logs.
printf '[Journal]\nForwardToSyslog=yes\nAudit=\nReadKMsg=no\n' >/run/systemd/journald.conf.d/test.conf
ln -s /run/systemd/journal/dev-log /dev/log
echo 512 >/proc/sys/net/unix/max_dgram_qlen # As systemd sets it.

cat >rsyslog.conf <<END
module(load="imuxsock" SysSock.Name="/run/systemd/journal/syslog")
template(name="message" type="string" string="%msg%\n")
if \$programname == "ringtrue" then action(type="omfile" file="$PWD/rsyslog" template="message")
END
rsyslogd -n -f rsyslog.conf -i "$PWD/pid" &
until [ -S /run/systemd/journal/syslog ]; do sleep 0.05; done
/lib/systemd/systemd-journald &

"$1" - <<'END'
import time

from agent.events.publisher import Publisher
from agent.events.syslog import Syslog
from agent.settings import SyslogSettings
from tests.events.examples import numbered

publisher = Publisher([Syslog(SyslogSettings(), "gw")])
for number in range(600):
    long = {"scores": dict.fromkeys(map(str, range(5000)), 0.5)} if number % 100 == 0 else {}
    publisher.publish(numbered({"event": "commit", "verdict": "spoof", "caller": 'Zoë "\n', **long}, number))
while publisher.outboxes[0].waiting:
    time.sleep(0.05)
END
until grep -qs '#599' rsyslog; do sleep 0.05; done
until journalctl -t ringtrue -o json >journal && grep -q '#599' journal; do sleep 0.1; done
