"""Started by a supervisor: `template fork|spawn PRESENCE`. Started by a spawning template: `host WORK CONTROL`."""

import sys

from agentsrv.worker import template

if sys.argv[1] == "host":
    template.host_runs(int(sys.argv[2]), int(sys.argv[3]))
else:
    template.Template(forking=sys.argv[2] == "fork", presence=int(sys.argv[3])).serve()
