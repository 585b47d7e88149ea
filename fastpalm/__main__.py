from fastpalm.cli import launch

raise SystemExit(launch())
